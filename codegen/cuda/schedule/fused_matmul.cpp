// The block computes its rows of the left operand into shared memory, multiplies them with all columns, and
// computes the epilogue from the products, which are in shared memory too.
#include "codegen/cuda/schedule/fused_matmul.h"

namespace fhc::cuda {
namespace {

/// Results of one shape go through one loop, which computes all before it stores any.
void emit_consumers(Kernel& kernel, TileOf tile_for) {
  SmallVector<Value> pending(kernel.op.getYielded());
  while (!pending.empty()) {
    const Value first = Kernel::computed_part(pending.front());
    const Tile tile = tile_for(first);
    const auto is_alike = [&](Value yielded) {
      const Value part = Kernel::computed_part(yielded);
      return shape_of(part) == shape_of(first) && tile_for(part).origin == tile.origin;
    };
    const SmallVector<Value> results = llvm::filter_to_vector(pending, is_alike);
    llvm::erase_if(pending, is_alike);
    const SmallVector<Value> parts = llvm::map_to_vector(results, Kernel::computed_part);
    for_each_element(kernel, parts, tile, [&](const Coordinates& at, const Lanes& lanes) {
      const Vals values =
          llvm::map_to_vector(parts, [&](Value part) { return kernel.elements.at(part, at, lanes); });
      for (const auto [yielded, value] : llvm::zip(results, values)) kernel.store(yielded, at, value, lanes);
    });
  }
}

} // namespace

void emit_matmul(Kernel& kernel, TileOf tile_for, const HeldWeights& held) {
  const Value operand = (*kernel.op.getOps<ContractOp>().begin()).getLhs();
  // The stride keeps the vectors of two rows in different banks.
  const SharedMatrixTile left(kernel, operand, tile_for(operand), 32, 16);
  for_each_element(kernel, operand, tile_for(operand), [&](const Coordinates& at, const Lanes& lanes) {
    left.buffer.store(left.offset(at), kernel.elements.at(operand, at, lanes), lanes);
  });
  kernel.barrier();
  for (ContractOp hero : kernel.op.getOps<ContractOp>()) {
    const SharedMatrixTile sums = multiply_tile(kernel, hero, tile_for(hero), left, held.lookup(hero));
    kernel.elements.bind(hero, [sums](const Coordinates& at, const Lanes& lanes) {
      return sums.buffer.load(sums.offset(at), lanes);
    });
  }
  kernel.barrier();
  emit_consumers(kernel, tile_for);
}

} // namespace fhc::cuda
