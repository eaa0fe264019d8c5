#include "codegen/cpu/microkernels/byte_dots.h"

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
Val in_this_order(Val x) { return opaque(x); }

} // namespace

/// Each lane's two products, added.
Val ByteDots::multiply_halves(Val a, Val b) const {
  const char* narrow = vector_bytes_ == 32 ? "x86.avx2.pmadd.wd" : "x86.sse2.pmadd.wd";
  return call(is_wide() ? "x86.avx512.pmaddw.d.512" : narrow, 32, {as_integers(16, a), as_integers(16, b)});
}

Val ByteDots::part_of(Val codes, int64_t part) const {
  if (parts() == 1) return codes;
  const Val halves = as_integers(16, codes);
  return as_integers(32, part == 0 ? halves & 0xFF : shift_right_unsigned(halves, 8));
}

Val ByteDots::words_of(Val codes) const {
  if (parts() == 1)
    return as_integers(32, cast_to<mlir::arith::TruncIOp>(codes.builder().ops.getI8Type(), codes));
  SmallVector<int64_t> even_first;
  for (int64_t i = 0; i < codes.lanes(); i += Interleaving::step_values)
    even_first.append({i, i + 2, i + 1, i + 3});
  return as_integers(32, pick_lanes(codes, codes, even_first));
}

Val ByteDots::add(Val sums, Val codes, Val activations) const {
  if (kind_ == Dots::halves) {
    const Val products = in_this_order(multiply_halves(codes, activations));
    return sums ? in_this_order(sums + products) : products;
  }
  const Val left = as_integers(8, codes);
  const Val right = as_integers(8, activations);
  if (!sums_in_halves()) {
    const Val start = sums ? sums.spread(codes.lanes()) : codes.builder().constant(codes.type(), 0);
    if (kind_ == Dots::signed_quads)
      return in_this_order(call("aarch64.neon.sdot", 32, {start, left, right}));
    return in_this_order(
        call(is_wide() ? "x86.avx512.vpdpbusd.512" : "x86.avx512.vpdpbusd.256", 32, {start, left, right}));
  }
  const Val pairs = call(is_wide() ? "x86.avx512.pmaddubs.w.512" : "x86.avx2.pmadd.ub.sw", 16, {left, right});
  return as_integers(
      32, in_this_order(sums ? as_integers(16, sums.spread(codes.lanes())) + in_this_order(pairs) : pairs));
}

Val ByteDots::total(Val sums) const {
  if (!sums_in_halves()) return sums;
  return multiply_halves(sums, sums.builder().constant(as_integers(16, sums).type(), 1));
}

Val ByteDots::look_up(Val bytes, ArrayRef<int64_t> table) const {
  const Val levels = as_integers(8, bytes);
  // SSE2 has no such instruction.
  if (kind_ == Dots::halves && vector_bytes_ == 16) return as_integers(32, fhc::look_up(levels, table));
  // The instruction looks within each 16 bytes.
  SmallVector<int8_t> entries;
  for (int64_t lane = 0; lane < levels.lanes(); ++lane)
    entries.push_back(static_cast<int8_t>(table[lane % table.size()]));
  const Val repeated = bytes.builder().emit<mlir::arith::ConstantOp>(
      mlir::DenseElementsAttr::get(cast<mlir::VectorType>(levels.type()), ArrayRef(entries)));
  if (kind_ == Dots::signed_quads) return as_integers(32, call("aarch64.neon.tbl1", 8, {repeated, levels}));
  return as_integers(32,
                     call(is_wide() ? "x86.avx512.pshuf.b.512" : "x86.avx2.pshuf.b", 8, {repeated, levels}));
}

} // namespace fhc::cpu
