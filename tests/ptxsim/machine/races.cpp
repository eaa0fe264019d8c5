#include "tests/ptxsim/machine/races.h"

namespace ptxsim {

void Races::start_block(uint64_t bytes) {
  ordering.start_block();
  lines_.assign(bytes / line_bytes + 1, {});
  if (bytes <= capacity_) return;
  for (unsigned table = 0; table < tables_.size(); ++table)
    tables_[table] = zeroed<Entry>((bytes >> scale_of(table)) + line_bytes);
  capacity_ = bytes;
}

const Races::Witness* Races::search(Tables suspects, uint32_t offset, unsigned size, unsigned thread) const {
  for (; suspects != 0; suspects &= suspects - 1) {
    const unsigned table = std::countr_zero(suspects), scale = scale_of(table);
    for (uint32_t i = offset >> scale; i <= (offset + size - 1) >> scale; ++i)
      for (const Witness& other : tables_[table][i])
        if (!ordering.visible(other.time, other.thread, thread)) return &other;
  }
  return nullptr;
}

const Races::Witness* Races::search_unfenced(Tables suspects, uint32_t offset, unsigned thread) {
  bool for_all = true;
  for (const unsigned table : Lanes{suspects}) {
    const unsigned scale = scale_of(table);
    for (uint32_t i = offset >> scale; i < (offset + line_bytes) >> scale; ++i)
      for (const Witness& other : tables_[table][i]) {
        if (ordering.fenced_for_all(other.time, other.thread)) continue;
        if (!ordering.fenced(other.time, other.thread, thread)) return &other;
        for_all = false;
      }
  }
  if (for_all) lines_[offset / line_bytes].unfenced &= ~suspects;
  return nullptr;
}

void Races::deliver(uint32_t offset, unsigned size, const Witness& current, bool through_proxy) {
  Line& line = recent(offset);
  line.in_flight &= ~bytes_in_line(offset, size);
  // The copy was checked against all earlier writes when it began.
  const unsigned scale = std::countr_zero(size), table = (static_cast<int>(Use::write) * sizes) + scale;
  tables_[table][offset >> scale] = {current, {}};
  line.tables |= 1U << table;
  line.unfenced = through_proxy ? 0 : line.unfenced | 1U << table;
}

} // namespace ptxsim
