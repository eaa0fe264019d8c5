#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

namespace fh::language {

/// An open-addressing hash table, with linear probing, of positions in an array that the caller keeps. It
/// takes four bytes a slot and one allocation. `matches(position)` says whether that element is the one
/// sought.
class HashIndex {
public:
  /// Holds at most `capacity` positions.
  explicit HashIndex(std::size_t capacity) : slots_(std::bit_ceil(2 * capacity + 2), vacant) {}

  /// The position replaces an earlier one that matches.
  void insert(std::uint64_t hash, std::uint32_t position, const auto& matches) {
    slots_[probe(hash, matches)] = position;
  }

  std::optional<std::uint32_t> find(std::uint64_t hash, const auto& matches) const {
    const std::uint32_t position = slots_[probe(hash, matches)];
    return position == vacant ? std::nullopt : std::optional(position);
  }

private:
  static constexpr std::uint32_t vacant = UINT32_MAX;

  std::size_t probe(std::uint64_t hash, const auto& matches) const {
    // This is Fibonacci hashing: the top bits of a product with 2^64 over the golden ratio spread even
    // consecutive keys.
    std::size_t slot = hash * 0x9E3779B97F4A7C15U >> (64 - std::countr_zero(slots_.size()));
    while (slots_[slot] != vacant && !matches(slots_[slot])) slot = (slot + 1) & (slots_.size() - 1);
    return slot;
  }

  std::vector<std::uint32_t> slots_;
};

} // namespace fh::language
