// The one way in which JSON is parsed. Users include <nlohmann/json.hpp> themselves.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

namespace fh::io {

inline constexpr int max_nesting = 128;

/// A string, a number or another scalar inside a diverted array or object.
struct JsonLeaf {
  std::size_t depth;    ///< 1 for a member of the diverted value itself.
  std::size_t index;    ///< Its place in its array or object.
  std::string_view key; ///< Empty in an array.
  std::optional<std::string_view> string;
  std::optional<std::uint64_t> natural;
  std::optional<double> number;
};

/// Maps paths such as "model.vocab" to callbacks. The value at such a path is left empty in the tree, and its
/// callback gets each of its leaves.
using JsonDiversions = std::map<std::string, std::function<void(const JsonLeaf&)>>;

/// The path of a member. It is cut short, since each member has a copy of its parent's.
std::string member_path(const std::string& parent, const std::string& key);

/// Errors begin "NAME:LINE:COLUMN:". Takes a byte order mark, and the non-finite numbers that Python
/// writes: a bare `Infinity`, `-Infinity` or `NaN`, or the same as `{"__float__": "Infinity"}`.
nlohmann::json parse_json(std::string_view text, std::string_view name,
                          const JsonDiversions& diversions = {});

using JsonScalar = std::variant<std::nullptr_t, bool, std::int64_t, double, std::string_view>;

/// Gets the parts of a document in the order of its text, which a tree does not keep.
class JsonVisitor {
public:
  virtual ~JsonVisitor() = default;

  /// A key comes as a string, before its value.
  virtual void scalar(const JsonScalar& value) = 0;
  virtual void open() = 0;
  virtual void close(bool is_object) = 0;
};

/// This reads as `parse_json` does, but refuses non-finite numbers, and integers past 64 bits.
void visit_json(std::string_view text, std::string_view name, JsonVisitor& visitor);

} // namespace fh::io
