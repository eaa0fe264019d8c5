#include "codegen/cpu/byte_dots.h"

#include "codegen/common/blocks.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace fhc::cpu {
namespace {

Val as_integers(unsigned bits, Val x) { return reinterpret(x.builder().ops.getIntegerType(bits), x); }

/// The result has as many bits as an operand, in integers of `result_bits`.
Val call(StringRef name, unsigned result_bits, ArrayRef<Val> operands) {
  Builder& code = operands[0].builder();
  const auto values = llvm::map_to_vector(operands, [](const Val& operand) { return operand.value(); });
  return code.emit<mlir::LLVM::CallIntrinsicOp>(as_integers(result_bits, operands[0]).type(),
                                                code.ops.getStringAttr("llvm." + name), values);
}

/// Left alone, LLVM regroups a long sum of integers into a tree, whose partial sums overflow the registers.
Val in_this_order(Val x) { return pinned(x); }

/// Each lane's two products of 16-bit halves, added; most instruction sets have this.
Val multiply_halves(Val a, Val b) {
  const auto wide = [](Val x) { return cast_to<mlir::arith::ExtSIOp>(x.builder().ops.getI32Type(), x); };
  const Val left = wide(a);
  const Val products = left * wide(b);
  const auto every_other = [&](int64_t first) {
    SmallVector<int64_t> lanes;
    for (int64_t lane = first; lane < products.lanes(); lane += 2) lanes.push_back(lane);
    return pick_lanes(products, products, lanes);
  };
  const Val even = every_other(0);
  return even + every_other(1);
}

Val portable_products(Val codes, Val activations) {
  const Val c = as_integers(16, codes);
  const Val a = as_integers(16, activations);
  const Val even = multiply_halves(c & 0xFF, (a << 8) >> 8);
  return even + multiply_halves(shift_right_unsigned(c, 8), a >> 8);
}

} // namespace

Val ByteDots::add(Val sums, Val codes, Val activations) const {
  if (kind_ == Dots::portable) {
    const Val products = portable_products(codes, activations);
    return sums ? sums + products : products;
  }
  const Val left = as_integers(8, codes);
  const Val right = as_integers(8, activations);
  if (!sums_in_halves()) {
    const Val start = sums ? sums.spread(codes.lanes()) : codes.builder().constant(codes.type(), 0);
    if (kind_ == Dots::signed_quads)
      return in_this_order(call("aarch64.neon.sdot", 32, {start, left, right}));
    return in_this_order(
        call(is_wide_ ? "x86.avx512.vpdpbusd.512" : "x86.avx512.vpdpbusd.256", 32, {start, left, right}));
  }
  const Val pairs = call(is_wide_ ? "x86.avx512.pmaddubs.w.512" : "x86.avx2.pmadd.ub.sw", 16, {left, right});
  return as_integers(
      32, in_this_order(sums ? as_integers(16, sums.spread(codes.lanes())) + in_this_order(pairs) : pairs));
}

Val ByteDots::total(Val sums) const {
  if (!sums_in_halves()) return sums;
  const Val halves = as_integers(16, sums);
  return call(is_wide_ ? "x86.avx512.pmaddw.d.512" : "x86.avx2.pmadd.wd", 32,
              {halves, sums.builder().constant(halves.type(), 1)});
}

Val ByteDots::look_up(Val bytes, ArrayRef<int64_t> table) const {
  const Val levels = as_integers(8, bytes);
  if (kind_ == Dots::portable) return as_integers(32, fhc::look_up(levels, table));
  // The instruction looks within each 16 bytes.
  SmallVector<int8_t> entries;
  for (int64_t lane = 0; lane < levels.lanes(); ++lane)
    entries.push_back(static_cast<int8_t>(table[lane % table.size()]));
  const Val repeated = bytes.builder().emit<mlir::arith::ConstantOp>(
      mlir::DenseElementsAttr::get(cast<mlir::VectorType>(levels.type()), ArrayRef(entries)));
  if (kind_ == Dots::signed_quads) return as_integers(32, call("aarch64.neon.tbl1", 8, {repeated, levels}));
  return as_integers(32,
                     call(is_wide_ ? "x86.avx512.pshuf.b.512" : "x86.avx2.pshuf.b", 8, {repeated, levels}));
}

} // namespace fhc::cpu
