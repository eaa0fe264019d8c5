// `wgmma` is emitted as inline PTX, since the op of the nvvm dialect takes no operand from registers.
#include "codegen/cuda/gemm/wgmma.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace fhc::cuda {
namespace {

namespace LLVM = mlir::LLVM;
namespace NVVM = mlir::NVVM;

constexpr int64_t fragment_words = 4;

std::string operand_list(int64_t first, int64_t count) {
  const auto name = [](int64_t i) { return "$" + std::to_string(i); };
  const std::string names = llvm::join(llvm::map_to_vector(llvm::seq(first, first + count), name), ", ");
  return count == 1 ? names : "{" + names + "}";
}

} // namespace

Buffer shared_for_matrices(Kernel& kernel, int64_t bytes) {
  kernel.shared(DType::i8, round_up(kernel.shared_bytes(), swizzle_period) - kernel.shared_bytes());
  return kernel.shared(DType::i8, bytes);
}

ProductGroup::ProductGroup(Builder& code, DType dtype, int64_t columns, Vals sums, const Vals& fragments)
    : code_(code), dtype_(dtype), columns_(columns), sums_(std::move(sums)),
      fragments_(held_here(fragments)) {
  NVVM::WgmmaFenceAlignedOp::create(code.ops, code.location);
}

void ProductGroup::multiply(const SharedMatrix& first, const SharedMatrix& second, int64_t step) {
  start({descriptor(first, step)}, first.is_transposed, second, step);
}

void ProductGroup::multiply(int64_t fragment, const SharedMatrix& second, int64_t step) {
  start(Vals(ArrayRef(fragments_).slice(fragment * fragment_words, fragment_words)), false, second, step);
}

Vals ProductGroup::commit(int64_t running) {
  NVVM::WgmmaGroupSyncAlignedOp::create(code_.ops, code_.location);
  if (running == 0) return finished_sums(sums_);
  NVVM::WgmmaWaitGroupSyncOp::create(code_.ops, code_.location, running);
  return sums_;
}

/// Builds a matrix descriptor. Its low word has the start, and an offset that swizzled lines do not use. Its
/// high word has the distance between groups of eight lines, and the swizzle mode. Distances count 16 bytes.
Val ProductGroup::descriptor(const SharedMatrix& matrix, int64_t step) const {
  const mlir::Type i32 = code_.ops.getI32Type();
  const int64_t step_bytes =
      matrix.is_transposed ? wgmma_step_bytes / byte_width(dtype_) * matrix.line_bytes : wgmma_step_bytes;
  const Val start = shift_right_unsigned(code_.emit<LLVM::PtrToIntOp>(i32, matrix.address) & 0x3FFFF, 4);
  const int64_t swizzle = 128 / matrix.line_bytes;
  const Vals words = {start + ((1 << 16) + (step * step_bytes / 16)),
                      code_.constant(i32, (8 * matrix.line_bytes / 16) | (swizzle << 30))};
  return reinterpret(code_.ops.getI64Type(), each_lane(2, [&](int64_t i) { return words[i]; }));
}

void ProductGroup::start(const Vals& first, bool is_first_transposed, const SharedMatrix& second,
                         int64_t step) {
  const int64_t count = columns_ / 2;
  const int64_t first_at = count + std::ssize(sums_);
  const std::string type(dtype_ == DType::f32 ? "tf32" : fh::text(dtype_).view());
  std::string text;
  llvm::raw_string_ostream out(text);
  out << "wgmma.mma_async.sync.aligned.m64n" << columns_ << 'k' << wgmma_step_bytes / byte_width(dtype_)
      << ".f32." << type << '.' << type << ' ' << operand_list(0, count) << ", "
      << operand_list(first_at, std::ssize(first)) << ", " << operand_list(first_at + std::ssize(first), 1)
      << (sums_.empty() ? ", 0" : ", 1") << ", 1, 1";
  if (dtype_ != DType::f32) {
    if (first.size() == 1) out << (is_first_transposed ? ", 1" : ", 0");
    out << (second.is_transposed ? ", 1" : ", 0");
  }
  out << ';';

  Vals operands = sums_;
  operands.append(first);
  operands.push_back(descriptor(second, step));
  sums_ = inline_ptx(code_, text, SmallVector<mlir::Type>(count, code_.ops.getF32Type()), operands,
                     sums_.size(), true);
}

Vals zero_sums(Builder& code, int64_t columns) {
  return held_here(Vals(columns / 2, code.constant(code.ops.getF32Type(), 0)));
}

Vals finished_sums(const Vals& sums) {
  Builder& code = sums[0].builder();
  NVVM::WgmmaWaitGroupSyncOp::create(code.ops, code.location, uint64_t{0});
  return held_here(sums);
}

void fence_for_async(Builder& code) {
  NVVM::FenceProxyOp::create(
      code.ops, code.location, NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(code.ops.getContext(), NVVM::SharedSpace::shared_cta));
}

} // namespace fhc::cuda
