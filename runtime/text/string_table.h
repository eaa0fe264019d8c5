#pragma once

#include "runtime/text/error.h"

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace fh::language {

/// An array of strings in one buffer, so that a large vocabulary costs no allocation per entry.
class StringTable {
public:
  std::size_t size() const { return entries_.size(); }

  std::string_view operator[](std::size_t index) const {
    return {bytes_.data() + entries_[index].offset, entries_[index].length};
  }

  /// Grows the table if need be. Entries that were never set are empty.
  void set(std::size_t index, std::string_view text) {
    if (bytes_.size() + text.size() > std::numeric_limits<std::uint32_t>::max())
      throw Error("the vocabulary is larger than 4 GiB");
    if (index >= entries_.size()) entries_.resize(index + 1);
    entries_[index] = {static_cast<std::uint32_t>(bytes_.size()), static_cast<std::uint32_t>(text.size())};
    bytes_ += text;
  }

  void push_back(std::string_view text) { set(size(), text); }

private:
  struct Entry {
    std::uint32_t offset = 0, length = 0;
  };

  std::string bytes_;
  std::vector<Entry> entries_;
};

} // namespace fh::language
