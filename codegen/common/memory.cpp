#include "codegen/common/memory.h"

#include "codegen/common/numerics.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace fhc {
namespace {

namespace LLVM = mlir::LLVM;

Value mask_of(Builder& code, const Lanes& lanes) {
  return (lanes.mask ? lanes.mask : code.constant(Builder::vector_of(code.ops.getI1Type(), lanes.count), 1))
      .value();
}

/// For AVX-512, LLVM 22 merges a narrowing of integers into their store. If it then sees that one lane is
/// active, it stores that lane at its former width, over what follows.
Value mask_for_storing(Builder& code, mlir::Type element, Val mask) {
  if (!code.is_for_avx512 || !element.isInteger()) return mask.value();
  return ne(opaque(cast_to<mlir::arith::ExtSIOp>(code.ops.getI32Type(), mask)), 0).value();
}

} // namespace

Value Buffer::address(const Index& offset) const {
  Builder& code = indices_->code;
  const Val elements = indices_->value(offset);
  return LLVM::GEPOp::create(code.ops, code.location, elements.with_element(pointer_.type()),
                             memory_type(code, dtype_), pointer_.value(), elements.value());
}

unsigned Buffer::alignment(const Index& offset, const Lanes& lanes) const {
  // On the CPU, callers' tensors and mapped checkpoints may lie anywhere.
  if (!indices_->code.is_for_gpu) return 1;
  const int64_t width = byte_width(dtype_);
  int64_t elements = offset.is_contiguous() && !lanes.mask ? 16 / width : 1;
  while (!offset.first_lane().is_multiple_of(elements)) elements /= 2;
  return elements * width;
}

Buffer Buffer::from(const Index& offset, DType dtype) const {
  return {*indices_, offset == 0 ? pointer_ : Val(indices_->code, address(offset)), dtype};
}

/// A narrow CPU has no quick gather, and LLVM would compute a vector of addresses only to take it apart.
std::optional<int64_t> Buffer::spacing_for_scalars(const Index& offset, const Lanes& lanes) const {
  return indices_->code.is_for_gpu || lanes.mask || lanes.count > 8 ? std::nullopt : offset.spacing();
}

Val Buffer::load(const Index& offset, const Lanes& lanes) const {
  Builder& code = indices_->code;
  const mlir::Type element = memory_type(code, dtype_);
  if (offset.is_uniform())
    return from_memory(code.emit<LLVM::LoadOp>(element, address(offset), alignment(offset, lanes)), dtype_);

  const mlir::Type vector = Builder::vector_of(element, lanes.count);
  if (offset.is_contiguous() && !lanes.mask)
    return from_memory(
        code.emit<LLVM::LoadOp>(vector, address(offset.first_lane()), alignment(offset, lanes)), dtype_);
  if (offset.spacing() == 2 && !lanes.mask && !code.is_for_gpu) {
    // The second load overlaps the first, so that it ends at the last element and not past it.
    const auto from_lane = [&](int64_t first) {
      return code.emit<LLVM::LoadOp>(vector, address(offset.first_lane() + first), 1);
    };
    SmallVector<int64_t> even;
    for (int64_t lane = 0; lane < lanes.count; ++lane)
      even.push_back((2 * lane) + (2 * lane < lanes.count ? 0 : 1));
    const Val front = from_lane(0);
    return from_memory(pick_lanes(front, from_lane(lanes.count - 1), even), dtype_);
  }
  if (const std::optional<int64_t> spacing = spacing_for_scalars(offset, lanes)) {
    const Buffer first = from(offset.first_lane(), dtype_);
    const auto scalar = [&](int64_t lane) {
      return code.emit<LLVM::LoadOp>(element, first.address(lane * *spacing), 1);
    };
    return from_memory(each_lane(lanes.count, scalar), dtype_);
  }
  const Value mask = mask_of(code, lanes);
  const Value zeros = code.constant(vector, 0).value();
  if (offset.is_contiguous())
    return from_memory(code.emit<LLVM::MaskedLoadOp>(vector, address(offset.first_lane()), mask, zeros,
                                                     alignment(offset, lanes)),
                       dtype_);
  return from_memory(
      code.emit<LLVM::masked_gather>(vector, address(offset), mask, zeros, alignment(offset, lanes)), dtype_);
}

void Buffer::store(const Index& offset, Val value, const Lanes& lanes) const {
  Builder& code = indices_->code;
  const Value bits = to_memory(value, dtype_).spread(lanes.count).value();
  if (lanes.count == 1 || (offset.is_contiguous() && !lanes.mask)) {
    LLVM::StoreOp::create(code.ops, code.location, bits, address(offset.first_lane()),
                          alignment(offset, lanes));
  } else if (offset.is_contiguous()) {
    LLVM::MaskedStoreOp::create(code.ops, code.location, bits, address(offset.first_lane()),
                                mask_for_storing(code, memory_type(code, dtype_), lanes.mask),
                                alignment(offset, lanes));
  } else if (const std::optional<int64_t> spacing = spacing_for_scalars(offset, lanes)) {
    const Buffer first = from(offset.first_lane(), dtype_);
    for (int64_t lane = 0; lane < lanes.count; ++lane)
      LLVM::StoreOp::create(code.ops, code.location, lane_of({code, bits}, lane).value(),
                            first.address(lane * *spacing), 1);
  } else {
    const Value pointers = Val(code, address(offset)).spread(lanes.count).value();
    LLVM::masked_scatter::create(code.ops, code.location, bits, pointers, mask_of(code, lanes),
                                 alignment(offset, lanes));
  }
}

void Buffer::prefetch(const Index& offset, Cache cache) const {
  Builder& code = indices_->code;
  LLVM::Prefetch::create(code.ops, code.location, address(offset), /*rw=*/0,
                         /*hint=*/cache == Cache::nearest ? 3 : 2,
                         /*cache=*/1);
}

Val offset_pointer(Val pointer, Val bytes) {
  Builder& code = pointer.builder();
  return code.emit<LLVM::GEPOp>(pointer.type(), code.ops.getI8Type(), pointer.value(), bytes.value());
}

Val load_word(Val table, int64_t index, mlir::Type type) {
  return table.builder().emit<LLVM::LoadOp>(type, offset_pointer(table, 8 * index).value());
}

} // namespace fhc
