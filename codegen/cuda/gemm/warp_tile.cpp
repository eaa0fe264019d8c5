#include "codegen/cuda/gemm/warp_tile.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace fhc::cuda {
namespace {

namespace LLVM = mlir::LLVM;
namespace NVVM = mlir::NVVM;

constexpr int64_t mma_rows = 16;
constexpr int64_t mma_columns = 8;
constexpr int64_t four = 4;

mlir::Type four_of(mlir::Type type) {
  return LLVM::LLVMStructType::getLiteral(type.getContext(), SmallVector<mlir::Type>(four, type));
}

Vals members_of(Val all) {
  Vals members;
  for (int64_t i = 0; i < four; ++i)
    members.push_back(all.builder().emit<LLVM::ExtractValueOp>(all.value(), i));
  return members;
}

NVVM::MMATypes mma_type(DType dtype) {
  switch (dtype) {
  case DType::f16: return NVVM::MMATypes::f16;
  case DType::bf16: return NVVM::MMATypes::bf16;
  case DType::i8: return NVVM::MMATypes::s8;
  default: return NVVM::MMATypes::tf32;
  }
}

} // namespace

WarpTile::WarpTile(const TileJob& job) : job_(job) {
  const int64_t warps_down = job.left.capacity > mma_rows ? 2 : 1;
  const int64_t warps_across = job.kernel.warps() / warps_down;
  down = job.left.capacity / warps_down / mma_rows;
  across = job.right.capacity / warps_across / mma_columns;
  first_row_ = job.kernel.warp / warps_across * (down * mma_rows);
  first_column_ = job.kernel.warp % warps_across * (across * mma_columns);
}

Vals WarpTile::zeros() const {
  Builder& code = job_.kernel.code;
  return Vals(down * across * four, code.constant(code.ops.getF32Type(), 0));
}

llvm::MutableArrayRef<Val> WarpTile::sums_of(Vals& sums, int64_t i, int64_t j) const {
  return llvm::MutableArrayRef<Val>(sums).slice(((i * across) + j) * four, four);
}

Index WarpTile::row(int64_t i, int64_t half) const {
  return first_row_ + (i * mma_rows) + (half * 8) + (job_.kernel.lane / 4);
}

Index WarpTile::column(int64_t j) const {
  return first_column_ + (j * mma_columns) + (job_.kernel.lane % 4 * 2);
}

void WarpTile::store(Vals sums) const {
  for (int64_t i = 0; i < down; ++i)
    for (int64_t j = 0; j < across; ++j)
      for (const int64_t half : {0, 1})
        job_.store(row(i, half), column(j), vector_from(sums_of(sums, i, j).slice(2 * half, 2)));
}

Vals WarpTile::left_fragment(const PipelinedTile& tile, const Index& chunk, int64_t i, int64_t step) const {
  return load_matrices(tile, chunk, first_row_ + (i * mma_rows), 2, 2 * step);
}

Vals WarpTile::right_fragments(const PipelinedTile& tile, const Index& chunk, int64_t j) const {
  return load_matrices(tile, chunk, first_column_ + (j * mma_columns), 1, 0);
}

/// Loads four matrices of eight lines by one vector. They cover `line_blocks` blocks of lines before they
/// move on to the next vector.
Vals WarpTile::load_matrices(const PipelinedTile& tile, const Index& chunk, const Index& first_line,
                             int64_t line_blocks, int64_t first_vector) const {
  Builder& code = job_.kernel.code;
  const Index& lane = job_.kernel.lane;
  const auto offset = [&](const Index& matrix, const Index& line, const Index& k) {
    return tile.offset(chunk, first_line + (matrix % line_blocks * 8) + line,
                       ((first_vector + (matrix / line_blocks)) * tile.vector_width()) + k);
  };
  // `ldmatrix` transposes only 16-bit elements.
  if (!tile.is_k_major && tile.buffer.dtype() == DType::f32) {
    Vals words;
    for (int64_t matrix = 0; matrix < four; ++matrix)
      words.push_back(bitcast(code.ops.getI32Type(), tile.buffer.load(offset(matrix, lane / 4, lane % 4))));
    return words;
  }
  const Index own = tile.is_k_major ? offset(lane / 8, lane % 8, 0) : offset(lane / 8, 0, lane % 8);
  return load_four_matrices(code, tile.buffer.address(own), !tile.is_k_major);
}

Vals load_four_matrices(Builder& code, Value address, bool is_transposed) {
  return members_of(code.emit<NVVM::LdMatrixOp>(
      four_of(code.ops.getI32Type()), address, static_cast<uint32_t>(four),
      is_transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      NVVM::LdStMatrixShapeAttr::get(code.ops.getContext(), 8, 8), NVVM::LdStMatrixEltType::B16));
}

Vals multiply_fragments(DType dtype, ArrayRef<Val> left, ArrayRef<Val> right, ArrayRef<Val> sums) {
  Builder& code = sums[0].builder();
  const auto operands = [&](ArrayRef<Val> words) {
    return llvm::map_to_vector(words, [&](Val word) {
      return (dtype == DType::f16 && !word.is_float() ? reinterpret(code.ops.getF16Type(), word) : word)
          .value();
    });
  };
  const int64_t k_extent = std::ssize(right) * vector_bytes / byte_width(dtype);
  const auto overflow = dtype == DType::i8 ? std::optional(NVVM::MMAIntOverflow::wrapped) : std::nullopt;
  return members_of(code.emit<NVVM::MmaOp>(
      four_of(sums[0].type()), operands(left), operands(right), operands(sums),
      ArrayRef<int64_t>{mma_rows, mma_columns, k_extent}, std::nullopt, overflow,
      std::array{mma_type(dtype), mma_type(dtype)}, std::array{NVVM::MMALayout::row, NVVM::MMALayout::col}));
}

} // namespace fhc::cuda
