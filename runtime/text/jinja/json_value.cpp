#include "runtime/text/jinja/json_value.h"

#include "runtime/support/json.h"
#include "runtime/text/error.h"

namespace fh::language::jinja {
namespace {

class ValueBuilder : public io::JsonVisitor {
public:
  Value result() const { return open_[0].at(0); }

  void scalar(const io::JsonScalar& scalar) override {
    std::visit([&](auto content) { add(content); }, scalar);
  }

  void open() override { open_.emplace_back(); }

  void close(bool is_object) override {
    List members = std::move(open_.back());
    open_.pop_back();
    if (!is_object) return add(Value(std::move(members)));
    Dictionary object;
    for (std::size_t i = 0; i < members.size(); i += 2) object.set(members[i], members[i + 1]);
    add(Value(std::move(object)));
  }

private:
  void add(std::nullptr_t) { add(Value()); }
  void add(std::string_view string) { add(Value(MarkedText::plain(string))); }
  void add(Value value) {
    require_modest_size(open_.back().size());
    open_.back().push_back(std::move(value));
  }

  std::vector<List> open_ = std::vector<List>(1);
};

} // namespace

Value value_from_json(std::string_view text, std::string_view name) {
  ValueBuilder builder;
  try {
    io::visit_json(text, name, builder);
  } catch (const Error& error) {
    throw Error(std::string(name) + ": " + error.what());
  } catch (const std::runtime_error& error) {
    throw Error(error.what());
  }
  return builder.result();
}

} // namespace fh::language::jinja
