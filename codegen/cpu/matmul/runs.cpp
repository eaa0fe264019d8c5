#include "codegen/cpu/matmul/runs.h"

namespace fhc::cpu {

Runs::Runs(const Format& format, Dots best) : dots(best) {
  for (const int64_t number : format.codes.table) table.push_back(number + 128);
  const int64_t top = table.empty() ? format.codes.level_count() - 1 : 255;
  const int64_t zero = table.empty() ? format.codes.zero_level() : 128;
  const int64_t group_steps = std::min(format.group, Format::unit) / Interleaving::step_values;
  const auto fits = [&](int64_t steps, int64_t centre) {
    return dots != Dots::pairs || 2 * steps * std::max(centre, top - centre) * max_activation <= INT16_MAX;
  };

  const int64_t middle = (top + 1) / 2;
  if (!fits(Interleaving::unit_steps / 2, middle)) dots = Dots::halves;
  const int64_t steps = fits(group_steps, middle) ? group_steps : group_steps / 2;
  const int64_t centre = fits(steps, zero) ? zero : middle;
  excess = centre - zero;
  if (dots == Dots::signed_quads && top > INT8_MAX) flipped = 128;

  for (int64_t first = 0; first < Interleaving::unit_steps; first += steps) {
    const int64_t group = first / group_steps;
    const bool opens_group = first % group_steps == 0;
    const bool adds_offset = opens_group && (format.offset.exists() || excess != 0);
    if (opens_group) groups.push_back({first, group_steps});
    runs.push_back({{first, steps}, group, centre - flipped, adds_offset});
  }
}

} // namespace fhc::cpu
