#pragma once

#include "runtime/text/marked_text.h"

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace fh::language::jinja {

/// An immutable value with Python's meaning. Copies share what they hold.
class Value {
public:
  struct Undefined {
    std::string name;
  };
  struct None {};
  struct Function {
    std::string name;
  };
  using Integer = std::int64_t;
  using List = std::vector<Value>;
  using Dictionary = std::map<std::string, Value>;

  /// The name is only for messages, and is cut short so that a copy stays cheap.
  Value(const Undefined& value) : data_(Undefined{value.name.substr(0, 100)}) {}
  Value(None value) : data_(value) {}
  Value(Function value) : data_(std::move(value)) {}
  Value(bool value) : data_(value) {}
  Value(Integer value) : data_(value) {}
  Value(MarkedText value);
  Value(List value);
  Value(Dictionary value);

  /// The value if it is a T, else null.
  template <typename T>
  const T* get() const {
    if constexpr (std::is_same_v<T, MarkedText> || std::is_same_v<T, List> || std::is_same_v<T, Dictionary>) {
      const auto* shared = std::get_if<std::shared_ptr<const T>>(&data_);
      return shared != nullptr ? shared->get() : nullptr;
    } else {
      return std::get_if<T>(&data_);
    }
  }

  template <typename T>
  bool is() const {
    return get<T>() != nullptr;
  }

  /// For messages: "a string", "the undefined 'tools'".
  std::string description() const;

  bool truthy() const;
  MarkedText printed() const;

  /// These throw unless the value is of that type.
  const MarkedText& text() const;
  Integer integer() const;

  bool operator==(const Value& other) const;

private:
  std::variant<Undefined, None, Function, bool, Integer, std::shared_ptr<const MarkedText>,
               std::shared_ptr<const List>, std::shared_ptr<const Dictionary>>
      data_;
};

} // namespace fh::language::jinja
