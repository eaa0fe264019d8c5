// Finds accesses to shared memory that conflict, and that nothing orders.
#pragma once

#include "tests/ptxsim/machine/ordering.h"
#include "tests/ptxsim/machine/region.h"

namespace ptxsim {

/// This is shadow memory. Each use and size of access has a table of its own, and each 16-byte line knows
/// which tables have recorded an access to it since the last barrier. So the check is exact to the byte, yet
/// mostly looks at one entry.
class Races {
public:
  struct Witness {
    Ordering::Time time = 0;
    uint32_t line = 0;
    uint16_t thread = 0;
    Use use = Use::read;
  };

  Ordering ordering;

  void start_block(uint64_t bytes);

  /// Records an access, and returns an earlier one that races with it. Two writes of one value do not race.
  [[gnu::always_inline]] const Witness* access(uint32_t offset, unsigned size, const Witness& current,
                                               bool changes_nothing) {
    Tables suspects = recent(offset).tables & conflicting[static_cast<int>(current.use)];
    if (changes_nothing) suspects &= ~writes;
    if (suspects)
      if (const Witness* other = search(suspects, offset, size, current.thread)) return other;
    record(offset, size, current);
    return nullptr;
  }

  [[gnu::always_inline]] void record(uint32_t offset, unsigned size, const Witness& current) {
    const unsigned scale = std::countr_zero(size), table = static_cast<int>(current.use) * sizes + scale;
    Line& line = recent(offset);
    line.tables |= 1U << table;
    line.unfenced |= 1U << table;
    remember(tables_[table][offset >> scale], current);
  }

  /// Records a read of a whole line through the asynchronous proxy, which later ones follow without a fence.
  void record_async_read(uint32_t offset, const Witness& current) {
    recent(offset).tables |= 1U << async_reads;
    remember(tables_[async_reads][offset / line_bytes], current);
  }

  /// Ends an asynchronous copy, whose write happens only now for those who did not wait for it.
  void deliver(uint32_t offset, unsigned size, const Witness& current, bool through_proxy);

  /// These two ask about an access to a whole line through the asynchronous proxy.
  const Witness* conflict(uint32_t offset, Use use, unsigned thread) {
    const Tables suspects = recent(offset).tables & conflicting[static_cast<int>(use)];
    return suspects ? search(suspects, offset, line_bytes, thread) : nullptr;
  }
  const Witness* unfenced_conflict(uint32_t offset, Use use, unsigned thread) {
    const Tables suspects = lines_[offset / line_bytes].unfenced & conflicting[static_cast<int>(use)];
    return suspects ? search_unfenced(suspects, offset, thread) : nullptr;
  }

  /// The bytes of a line that an asynchronous copy has yet to deliver.
  uint16_t& in_flight(uint32_t offset) { return lines_[offset / line_bytes].in_flight; }
  /// How many asynchronous reads of a line have not been waited for.
  uint16_t& readers(uint32_t offset) { return lines_[offset / line_bytes].readers; }

private:
  static constexpr unsigned sizes = 5;
  using Tables = uint16_t;
  static constexpr Tables reads = (1U << sizes) - 1, writes = reads << sizes, atomics = writes << sizes;
  /// The last table is for the reads of wgmma and bulk copies.
  static constexpr unsigned async_reads = 3 * sizes;
  static constexpr Tables all_reads = reads | 1U << async_reads;
  static constexpr Tables conflicting[] = {writes | atomics, all_reads | writes | atomics,
                                           all_reads | writes};
  /// The logarithm of the bytes that each entry of a table stands for.
  static constexpr unsigned scale_of(unsigned table) {
    return table == async_reads ? sizes - 1 : table % sizes;
  }
  struct Line {
    Ordering::Time epoch = 0;
    Tables tables = 0;
    /// These tables have ordinary accesses that may lack a proxy fence, however old.
    Tables unfenced = 0;
    uint16_t in_flight = 0, readers = 0;
  };
  using Entry = std::array<Witness, 2>;

  Line& recent(uint32_t offset) {
    Line& line = lines_[offset / line_bytes];
    if (line.epoch != ordering.epoch()) {
      line.epoch = ordering.epoch();
      line.tables = 0;
    }
    return line;
  }

  /// Keeps two accesses that nothing orders, from two warps if possible. A later access by any one thread
  /// then still races with at least one of them.
  void remember(Entry& entry, const Witness& current) const {
    auto& [first, second] = entry;
    if (ordering.visible(first.time, first.thread, current.thread))
      first = current;
    else if (first.thread / warp_size == second.thread / warp_size ||
             ordering.visible(second.time, second.thread, current.thread))
      second = current;
  }

  const Witness* search(Tables suspects, uint32_t offset, unsigned size, unsigned thread) const;
  const Witness* search_unfenced(Tables suspects, uint32_t offset, unsigned thread);

  std::vector<Line> lines_;
  std::array<Zeroed<Entry>, async_reads + 1> tables_;
  uint64_t capacity_ = 0;
};

} // namespace ptxsim
