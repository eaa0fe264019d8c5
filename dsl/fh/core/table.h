// A sorted map that works in constant expressions.
#pragma once

#include "fh/core/text.h"

#include <utility>

namespace fh::detail {

template <typename Value>
class Table {
public:
  struct Row {
    Text key;
    Value value{};
  };

  constexpr const Value* find(const Text& key) const {
    const auto row = place(key);
    return row != rows_.end() && row->key == key ? &row->value : nullptr;
  }

  /// Adds the key if it is new. The reference lasts until another is added.
  constexpr Value& operator[](const Text& key) {
    const size_t index = place(key) - std::as_const(rows_).begin();
    if (find(key) == nullptr) rows_.insert(place(key), Row{key});
    return rows_[index].value;
  }

  constexpr void set(const Text& key, const Value& value) { (*this)[key] = value; }

  constexpr const List<Row>& rows() const { return rows_; }

private:
  constexpr auto place(const Text& key) const {
    return std::partition_point(rows_.begin(), rows_.end(), [&](const Row& row) { return row.key < key; });
  }

  List<Row> rows_;
};

} // namespace fh::detail
