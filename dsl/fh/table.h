// A sorted map that works in constant expressions.
#pragma once

#include "fh/text.h"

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

  constexpr void set(const Text& key, const Value& value) {
    if (find(key) != nullptr) rows_.erase(place(key));
    rows_.insert(place(key), Row{key, value});
  }

  constexpr const List<Row>& rows() const { return rows_; }

private:
  constexpr auto place(const Text& key) const {
    return std::partition_point(rows_.begin(), rows_.end(), [&](const Row& row) { return row.key < key; });
  }

  List<Row> rows_;
};

} // namespace fh::detail
