// The product is inline PTX, since nvvm's op takes no operand from registers.
#include "codegen/cuda/tiles/wgmma.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace fhc::cuda {
namespace {

namespace LLVM = mlir::LLVM;
namespace NVVM = mlir::NVVM;

constexpr int64_t fragment_words = 4;

const char* constraint_for(mlir::Type type) {
  if (type.isF32()) return "f";
  return type.isInteger(64) ? "l" : "r";
}

/// The first `tied` operands share their registers with the results.
Vals inline_ptx(Builder& code, StringRef text, ArrayRef<mlir::Type> types, ArrayRef<Val> operands,
                size_t tied, bool is_ordered) {
  SmallVector<std::string> constraints;
  for (const mlir::Type type : types) constraints.push_back(std::string("=") + constraint_for(type));
  for (const auto [number, operand] : llvm::enumerate(operands))
    constraints.push_back(number < tied ? std::to_string(number) : constraint_for(operand.type()));
  if (is_ordered) constraints.emplace_back("~{memory}");
  const Val all = code.emit<LLVM::InlineAsmOp>(
      types.size() == 1 ? types[0] : LLVM::LLVMStructType::getLiteral(code.ops.getContext(), types),
      llvm::map_to_vector(operands, [](const Val& x) { return x.value(); }), text,
      llvm::join(constraints, ","), is_ordered, /*is_align_stack=*/false, LLVM::TailCallKind::None,
      LLVM::AsmDialectAttr(), mlir::ArrayAttr());
  if (types.size() == 1) return {all};
  return llvm::map_to_vector(llvm::seq(std::ssize(types)),
                             [&](int64_t i) { return code.emit<LLVM::ExtractValueOp>(all.value(), i); });
}

/// The same values, which are now computed before this place and used after it.
Vals held_here(const Vals& values) {
  if (values.empty()) return {};
  return inline_ptx(values[0].builder(), "", SmallVector<mlir::Type>(values.size(), values[0].type()), values,
                    values.size(), true);
}

std::string operand_list(int64_t first, int64_t count) {
  const auto name = [](int64_t i) { return "$" + std::to_string(i); };
  const std::string names = llvm::join(llvm::map_to_vector(llvm::seq(first, first + count), name), ", ");
  return count == 1 ? names : "{" + names + "}";
}

} // namespace

Index thread_bits(Kernel& kernel, int64_t low, int64_t high) {
  return kernel.indices.of(divide_unsigned(kernel.indices.value(kernel.thread) & (high - 1), low));
}

void with_thread_anew(Kernel& kernel, function_ref<void()> body) {
  constexpr int64_t most_threads = 1024;
  const Val id = held_here({narrow(kernel.indices, kernel.thread)})[0] & (most_threads - 1);
  const llvm::SaveAndRestore thread(kernel.thread, widen(kernel.indices, id));
  const llvm::SaveAndRestore lane(kernel.lane, widen(kernel.indices, id & (warp_size - 1)));
  const llvm::SaveAndRestore warp(kernel.warp, widen(kernel.indices, divide_unsigned(id, warp_size)));

  body();
}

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

/// The low word has the start and an offset that one swizzled line does not need; the high one has the
/// distance between eight lines, and the swizzle. All count 16 bytes.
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

Val word_instruction(StringRef text, ArrayRef<Val> operands) {
  Builder& code = operands[0].builder();
  return inline_ptx(code, text, {code.ops.getI32Type()}, operands, 0, false)[0];
}

} // namespace fhc::cuda
