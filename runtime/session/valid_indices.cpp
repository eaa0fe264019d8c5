#include "runtime/session/valid_indices.h"

#include <cstring>

namespace fh::host {
namespace {

/// The checks are repeated, because an element that is changed to pass one check may then fail another.
constexpr int max_rounds = 4;

uint64_t distance_from_range(const fh_bad_index& bad) {
  return bad.index < 0 ? -static_cast<uint64_t>(bad.index) : bad.index - bad.limit + 1;
}

/// Tries steps of each power of two, the smallest first, and takes the one that brings the index nearest to
/// its range. Returns false if none brings it nearer.
bool take_step(const fh_entry& entry, const fh_index_check& check, const fh_frame& frame, Tensor& input,
               fh_bad_index bad) {
  if (input.dtype == FH_BOOL) return false;
  const int64_t width = io::element_bytes(input.dtype);
  const auto start = static_cast<uint64_t>(bad.element);
  const auto store = [&](uint64_t value) { std::memcpy(&input.bytes[bad.position * width], &value, width); };
  uint64_t best = start, least = distance_from_range(bad);
  for (int bit = 0; bit < 8 * width - 1; ++bit) {
    for (const uint64_t value : {start + (uint64_t{1} << bit), start - (uint64_t{1} << bit)}) {
      store(value);
      fh_bad_index next{};
      if (!fh_find_bad_index(&entry, &check, &frame, bad.place, &next) || next.place > bad.place) return true;
      if (distance_from_range(next) < least) best = value, least = distance_from_range(next);
    }
  }
  store(best);
  return best != start;
}

} // namespace

void move_into_range(const fh_entry& entry, const Sizes& sizes, std::span<Tensor> inputs) {
  std::vector<const void*> addresses;
  for (const Tensor& input : inputs) addresses.push_back(input.bytes.data());
  const fh_frame frame{.sizes = sizes.data(), .inputs = addresses.data()};
  for (int round = 0; round < max_rounds; ++round)
    for (const fh_index_check& check : table(entry.index_checks, entry.index_check_count))
      for (fh_bad_index bad{}; fh_find_bad_index(&entry, &check, &frame, bad.place, &bad);)
        if (!take_step(entry, check, frame, inputs[bad.input], bad)) return;
}

} // namespace fh::host
