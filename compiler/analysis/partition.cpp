#include "compiler/analysis/partition.h"

#include "compiler/ir/properties.h"

namespace fhc {
namespace {

/// Kernels that share no buffer can be cut in any combination of their ways.
constexpr size_t max_directions = 32;
/// A piece is not cut further than to an element for each thread.
constexpr int64_t min_piece_elements = 256;

bool has_code_for_piece(Operation& op) {
  if (auto contract = dyn_cast<ContractOp>(op))
    return !contract.getRounds() && llvm::is_contained({DType::f32, DType::f64}, type_of(contract).dtype);
  return isa<CumsumOp>(op) || !is_hero(&op);
}

void touch(Direction& direction, Value tensor, const Along& along, bool writes) {
  const auto [known, is_new] = direction.buffers.try_emplace(place_of(tensor), Direction::Access{along});
  Direction::Access& access = known->second;
  if (!is_new) access.along = meet(access.along, along);
  access.is_written |= writes;
  if (access.is_written) direction.grain = common_grain(direction.grain, access.along.grain);
}

/// A run-time extent is cut all the way, since pieces have fixed shapes.
Dim count_of_pieces(const Dim& grain, int64_t wanted) {
  if (!grain.is_static()) return grain;
  int64_t count = std::clamp<int64_t>(wanted, 1, grain.value());
  while (grain.value() % count != 0) --count;
  return count;
}

} // namespace

Axes Division::axes_of(LaunchOp launch, Value space) const {
  Axes axes;
  for (const Direction& direction : directions)
    axes.push_back(direction.cuts.at(launch)->values.at(space).axis);
  return axes;
}

Axes Division::axes_of(PlaceAttr written) const {
  Axes axes;
  for (const Direction& direction : directions) axes.push_back(direction.buffers.at(written).along.axis);
  return axes;
}

Shape Division::piece_of(Shape whole, const Axes& axes) const {
  for (const auto [axis, count] : llvm::zip_equal(axes, counts))
    whole[axis] = piece_length(whole[axis], count).value_or(0);
  return whole;
}

int64_t Divider::visited_elements(KernelOp kernel) {
  SmallVector<Value> values = spaces_of(kernel);
  for (ReduceOp reduce : kernel.getOps<ReduceOp>()) values.push_back(reduce.getInput());
  int64_t most = 0;
  for (const Value value : values) most = std::max(most, element_count(shape_of(value)).max());
  return most;
}

SmallVector<Direction, 0> Divider::extend(ArrayRef<Direction> directions, LaunchOp launch) {
  KernelOp kernel = kernel_of(launch);
  const auto [cuts, is_new] = cuts_.try_emplace(kernel);
  if (is_new) cuts->second = cuts_of(kernel);

  SmallVector<Direction, 0> longer;
  for (const Direction& direction : directions) {
    for (const Cut& cut : cuts->second) {
      Direction next = direction;
      next.grain = next.cuts.empty() ? cut.grain : common_grain(next.grain, cut.grain);
      next.cuts[launch] = &cut;
      for (const auto [tensor, argument] : llvm::zip(launch.getOperands(), kernel.getBody()->getArguments()))
        touch(next, tensor, cut.values.lookup(argument), false);
      for (const auto [tensor, yielded] : llvm::zip(launch.getResults(), kernel.getYielded()))
        touch(next, tensor, cut.values.lookup(yielded), true);
      if (next.grain != 1 && longer.size() < max_directions) longer.push_back(std::move(next));
    }
  }
  return longer;
}

/// Whether the direction cuts only axes that the division has left whole.
bool Divider::is_across(const Division& division, const Direction& direction, ArrayRef<LaunchOp> launches) {
  return llvm::all_of(launches, [&](LaunchOp launch) {
    return llvm::none_of(spaces_of(kernel_of(launch)), [&](Value space) {
      return llvm::is_contained(division.axes_of(launch, space),
                                direction.cuts.at(launch)->values.at(space).axis);
    });
  });
}

bool Divider::fits(const Division& division, LaunchOp launch) {
  KernelOp kernel = kernel_of(launch);
  const size_t heroes = llvm::range_size(kernel.getOps<ContractOp>());
  int64_t staged_bytes = 0;
  for (const auto [number, space] : llvm::enumerate(spaces_of(kernel))) {
    const Shape piece = division.piece_of(shape_of(space), division.axes_of(launch, space));
    const Dim elements = element_count(piece);
    if (!elements.is_static() || elements == 0) return false;
    if (heroes == 0 || number > heroes) continue;
    const int64_t width = piece.back().value();
    staged_bytes +=
        elements.value() / width * (width + max_staged_padding) * byte_width(type_of(space).dtype);
  }
  return staged_bytes <= max_staged_bytes;
}

std::optional<Division> Divider::divide(const Job& job) {
  SmallVector<LaunchOp> launches = launches_in(job);
  llvm::erase_if(launches, [&](LaunchOp launch) { return only_reserves(kernel_of(launch)); });
  if (launches.empty()) return std::nullopt;
  SmallVector<Direction, 0> directions(1);
  int64_t elements = 0;
  for (const LaunchOp launch : launches) {
    // Across an alias a buffer has two shapes, whose pieces need not be the same.
    if (!llvm::all_of(*kernel_of(launch).getBody(), has_code_for_piece) ||
        is_alias(launch, kernel_of(launch)))
      return std::nullopt;
    directions = extend(directions, launch);
    elements = std::max(elements, visited_elements(kernel_of(launch)));
  }

  Division division;
  const int64_t wanted = std::min(typical_multiprocessors, elements / min_piece_elements);
  for (const bool is_static : {false, true}) {
    for (const Direction& direction : directions) {
      if (direction.grain.is_static() != is_static || !is_across(division, direction, launches)) continue;
      const Dim count = count_of_pieces(direction.grain, wanted / division.piece_count().max());
      if (count == 1) continue;
      division.directions.push_back(direction);
      division.counts.push_back(count);
    }
  }
  if (!llvm::all_of(launches, [&](LaunchOp launch) { return fits(division, launch); })) return std::nullopt;
  return division;
}

} // namespace fhc
