// The values of a template. They are JSON's, and the few more that Jinja has.
#pragma once

#include "runtime/text/marked_text.h"

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace fh::language::jinja {

class Dictionary;
class Loop;
class Value;
struct Function;
struct Sequence;
struct Statement;

using Integer = std::int64_t;
using List = std::vector<Value>;
using Variables = std::map<std::string, Value, std::less<>>;

struct None {};

struct Undefined {
  std::string name; ///< For messages.
};

/// This is the only value that can change. The rendering owns its variables, so a cycle leaks nothing.
struct Namespace {
  Variables* variables;
};

struct Macro {
  const Statement* definition;
  std::size_t scope; ///< The number of the scope whose variables it sees.
};

/// Python tells these kinds of sequence apart. A view is what `keys()` gives, and a generator what `map`
/// does.
enum class Form : std::uint8_t { list, tuple, range, view, generator };

/// The unit of sizes and of the budget is an element, or this many bytes of text.
inline constexpr std::size_t bytes_per_step = 32;
inline constexpr std::size_t max_value_size = std::size_t{1} << 21;
/// Comparing, printing and freeing a value all recurse.
inline constexpr int max_value_depth = 256;

/// Throws if the size is past the limit.
void require_modest_size(std::size_t size);

/// A value with Python's meaning. Copies share what they hold.
class Value {
public:
  Value(None value = {});
  Value(const Undefined& value);
  Value(bool value);
  Value(Integer value);
  Value(double value);
  Value(const char*) = delete; ///< A text must say whether it is plain.
  Value(MarkedText value);
  Value(List elements, Form form = Form::list);
  Value(Dictionary value);
  Value(Function value);
  Value(Namespace value);
  Value(Macro value);
  Value(std::weak_ptr<Loop> value);

  // These are out of line, since they would otherwise be most of the interpreter's code.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  /// The value if it is a T, else null.
  template <typename T>
  const T* get() const {
    if constexpr (std::is_same_v<T, MarkedText> || std::is_same_v<T, Sequence> ||
                  std::is_same_v<T, Dictionary> || std::is_same_v<T, Function>) {
      const auto* shared = std::get_if<Shared<T>>(&data_);
      return shared != nullptr ? shared->get() : nullptr;
    } else {
      return std::get_if<T>(&data_);
    }
  }

  template <typename T>
  bool is() const {
    return get<T>() != nullptr;
  }

  bool is(Form form) const;
  bool is_integral() const { return is<Integer>() || is<bool>(); }
  bool is_number() const { return is_integral() || is<double>(); }
  bool has_type_of(const Value& other) const { return data_.index() == other.data_.index(); }

  /// The filter `safe` marks a string as HTML, and `+` then escapes whatever is added to it.
  bool is_html() const { return is_html_; }
  Value as_html(bool is_html = true) const;

  /// For messages: "a string", "the undefined 'tools'".
  std::string description() const;
  bool truthy() const;

  /// These throw unless the value is of that type. A boolean is an integer, and an integer a number.
  const MarkedText& text() const;
  Integer integer() const;
  double number() const;
  const Dictionary& dictionary() const;

  /// The steps that it takes to visit all that the value holds.
  std::size_t size() const;
  int depth() const;

private:
  template <typename T>
  using Shared = std::shared_ptr<const T>;

  std::variant<None, Undefined, bool, Integer, double, Shared<MarkedText>, Shared<Sequence>,
               Shared<Dictionary>, Shared<Function>, Namespace, Macro, std::weak_ptr<Loop>>
      data_;
  bool is_html_ = false;
};

/// The size and the depth of a container, which are checked as it is filled.
struct Extent {
  void include(const Value& member);

  std::size_t size = 1;
  int depth = 1;
};

struct Sequence {
  List elements;
  Form form;
  Extent extent;
  mutable std::size_t consumed = 0; ///< A generator gives each element only once.
};

/// A global function, or a method with the value that it belongs to.
struct Function {
  std::string name;
  Value subject;
};

/// Entries keep the order in which they were first set. A key is a string, a number or none.
class Dictionary {
public:
  using Entry = std::pair<Value, Value>;

  void set(const Value& key, const Value& value);
  const Value* find(const Value& key) const;
  const std::vector<Entry>& entries() const { return entries_; }
  const Extent& extent() const { return extent_; }

private:
  struct KeyOrder {
    bool operator()(const Value& left, const Value& right) const;
  };

  std::vector<Entry> entries_;
  std::map<Value, std::size_t, KeyOrder> places_;
  Extent extent_;
};

} // namespace fh::language::jinja
