#include "codegen/cuda/attention/tiles.h"

#include "codegen/common/maths.h"
#include "codegen/common/numerics.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace fhc::cuda {

TileShape TileShape::choose(const TileNeeds& needs) {
  const auto suits = [&](const ColumnOperand& stream) {
    return needs.may_round || stream.kept_as != DType::f32;
  };
  if (needs.dtype == DType::f32 && llvm::all_of(needs.streams, suits))
    if (const std::optional<TileShape> shape = mma_tile_shape(needs)) return *shape;
  return fma_tile_shape(needs);
}

std::unique_ptr<Tiles> Tiles::make(Kernel& kernel, DType dtype, const TileShape& shape) {
  return shape.is_for_tensor_cores ? mma_tiles(kernel, shape) : fma_tiles(kernel, dtype, shape);
}

Tiles::Tiles(Kernel& kernel, DType dtype, const TileShape& shape)
    : shape(shape), kernel_(kernel), indices_(kernel.indices), dtype_(dtype),
      across_(digit_of(kernel, kernel.thread, 1, shape.threads_across)),
      warp_across_(digit_of(kernel, kernel.warp, 1, shape.warps_across)) {}

Val Tiles::zero() const { return kernel_.code.constant(register_type(kernel_.code, dtype_), 0); }

Val Tiles::exp(Val x) const { return shape.is_for_tensor_cores ? quick_exp(x) : maths::exp(x); }

void Tiles::note_poison(const SharedTile& tile, Val has_any) const {
  if (!tile.poison) return;
  Builder& code = kernel_.code;
  const mlir::Type i32 = code.ops.getI32Type();
  const Val lanes = code.emit<mlir::NVVM::VoteSyncOp>(i32, code.constant(i32, -1).value(), has_any.value(),
                                                      mlir::NVVM::VoteSyncKind::ballot);
  code.when(is_below(kernel_.lane, 1), [&] { tile.poison->store(kernel_.warp, lanes); });
}

Val Tiles::is_poisoned(const SharedTile& tile) const {
  assert(tile.poison);
  return ne(fold_lanes(tile.poison->load_vector(0, kernel_.warps()), std::bit_or<>()), 0);
}

Val Tiles::across_row(Val x, function_ref<Val(Val, Val)> combine) const {
  return kernel_.combine_lanes(x, combine, 1, shape.threads_across);
}

Vals Tiles::across_warps(Vals values, function_ref<Val(Val, Val)> combine) const {
  if (shape.warps_across == 1) return values;
  SmallVector<Buffer> posted;
  for (const Val value : values) {
    posted.push_back(kernel_.shared(dtype_, kernel_.threads * value.lanes()));
    posted.back().store_vector(kernel_.thread * value.lanes(), value);
  }
  kernel_.barrier();
  const auto of_warp = [&](size_t i, const Index& warp) {
    const int64_t lanes = values[i].lanes();
    return posted[i].load_vector((kernel_.thread + ((warp - warp_across_) * warp_size)) * lanes, lanes);
  };
  for (size_t i = 0; i < values.size(); ++i) values[i] = of_warp(i, 0);
  values = indices_.fold(shape.warps_across - 1, 1, values, [&](const Index& earlier, Vals so_far) {
    for (size_t i = 0; i < so_far.size(); ++i) so_far[i] = combine(so_far[i], of_warp(i, earlier + 1));
    return so_far;
  });
  kernel_.barrier();
  return values;
}

int64_t Tiles::lanes_for(int64_t width) const {
  int64_t lanes = vector_lanes;
  while (lanes > 1 && (width % lanes != 0 || width <= lanes / 2 * shape.threads_across)) lanes /= 2;
  return lanes;
}

Val Tiles::sum_along(const Index& number, int64_t width, const Source& source) const {
  const int64_t lanes = lanes_for(width);
  const Val own =
      kernel_.fold_from(across_, width / lanes, shape.threads_across, {zero().spread(lanes)},
                        [&](const Index& i, const Vals& so_far) {
                          return Vals{so_far[0] + source(number, (i * lanes).along_lanes(lanes), {lanes})};
                        })[0];
  return across_row(fold_lanes(own, std::plus<>()), std::plus<>());
}

Vals Tiles::scale_rows(Vals sums, ArrayRef<Val> factors) const {
  const size_t per_row = sums.size() / own_rows();
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = sums[i] * factors[i / per_row];
  return sums;
}

void Tiles::write_sums(ArrayRef<Val> sums, int64_t width, const Range& rows, Sink sink) const {
  const int64_t vectors = std::ssize(sums) / own_rows();
  for (int64_t i = 0; i < own_rows(); ++i) {
    const auto write = [&](const Index& along, Val value, const Lanes& lanes) {
      sink(i, rows.first + row(i), along, value, lanes);
    };
    kernel_.code.when(is_below(row(i), rows.count) & is_below(warp_across_, 1), [&] {
      for (int64_t v = 0; v < vectors; ++v)
        write_run(kernel_, (across_ + (v * shape.threads_across)) * sums[0].lanes(), sums[(i * vectors) + v],
                  width, write);
    });
  }
}

void Tiles::once_per_row(const Range& rows, function_ref<void(int64_t, const Index&)> body) const {
  for (int64_t i = 0; i < own_rows(); ++i)
    kernel_.code.when(is_below(row(i), rows.count) & is_below(across_ + warp_across_, 1),
                      [&] { body(i, rows.first + row(i)); });
}

} // namespace fhc::cuda
