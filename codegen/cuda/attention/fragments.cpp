#include "codegen/cuda/attention/fragments.h"

#include "codegen/common/numerics.h"
#include "codegen/cuda/bytes.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

#include <numbers>
#include <numeric>

namespace fhc::cuda {
namespace {

/// Rounds one or two values to `dtype`, and packs them into a word.
Val rounded_word(DType dtype, ArrayRef<Val> values) {
  namespace NVVM = mlir::NVVM;
  Builder& code = values[0].builder();
  const mlir::Type i32 = code.ops.getI32Type();
  const Value low = values.front().value();
  const Value high = values.back().value();
  if (dtype == DType::f32) return tf32_word(values.front());
  if (dtype == DType::f16)
    return reinterpret(i32,
                       code.emit<NVVM::ConvertF32x2ToF16x2Op>(Builder::vector_of(code.ops.getF16Type(), 2),
                                                              high, low, Value(), NVVM::FPRoundingMode::RN));
  return reinterpret(i32,
                     code.emit<NVVM::ConvertF32x2ToBF16x2Op>(Builder::vector_of(code.ops.getBF16Type(), 2),
                                                             high, low, Value(), NVVM::FPRoundingMode::RN));
}

} // namespace

Vals flattened(ArrayRef<Vals> rows) {
  Vals flat;
  for (const Vals& row : rows) flat.append(row);
  return flat;
}

Fragment shaped_like(ArrayRef<Vals> rows, ArrayRef<Val> flat) {
  Fragment result;
  for (const Vals& row : rows) {
    result.emplace_back(flat.take_front(row.size()));
    flat = flat.drop_front(row.size());
  }
  return result;
}

Index clamp_position(Kernel& kernel, const Index& position, const Index& last) {
  return widen(kernel.indices, min(narrow(kernel.indices, position), narrow(kernel.indices, last)));
}

Val read_run(Kernel& kernel, const Run& run, int64_t width,
             function_ref<Val(const Index&, const Lanes&)> read) {
  const int64_t lanes = std::gcd(width, run.count);
  Vals parts;
  for (int64_t i = 0; i < run.count; i += lanes) {
    const Index first = run.first + i;
    const bool may_pass = run.most_first + i >= width;
    const Val part = read((may_pass ? min(first, width - lanes) : first).along_lanes(lanes), {lanes});
    parts.push_back(may_pass ? select(kernel.indices.value(first) < width, part, 0) : part);
  }
  if (lanes == run.count) return parts[0].spread(lanes);
  return each_lane(run.count, [&](int64_t i) { return lane_of(parts[i / lanes], i % lanes); });
}

void write_run(Kernel& kernel, const Index& first, Val values, int64_t width,
               function_ref<void(const Index&, Val, const Lanes&)> write) {
  const int64_t lanes = std::gcd(width, values.lanes());
  for (int64_t i = 0; i < values.lanes(); i += lanes)
    kernel.code.when(kernel.indices.value(first + i) < width, [&] {
      write((first + i).along_lanes(lanes), vector_from(ArrayRef<Val>(lanes_in(values)).slice(i, lanes)),
            {lanes});
    });
}

Vals interleaved(Val a, Val b, bool are_bytes) {
  return {permute_bytes(a, b, are_bytes ? 0x5140 : 0x5410), permute_bytes(a, b, are_bytes ? 0x7362 : 0x7632)};
}

Fragment split_into_terms(DType dtype, Vals values, int64_t terms) {
  Builder& code = values[0].builder();
  const int64_t count = per_word(dtype);
  Fragment words(terms);
  for (int64_t first = 0; first < std::ssize(values); first += count) {
    const llvm::MutableArrayRef<Val> rest = llvm::MutableArrayRef<Val>(values).slice(first, count);
    for (Vals& term : words) {
      term.push_back(rounded_word(dtype, rest));
      if (&term == &words.back()) break;
      const Val bits = reinterpret(memory_type(code, dtype), term.back());
      for (int64_t i = 0; i < count; ++i) rest[i] = rest[i] - from_memory(lane_of(bits, i), dtype);
    }
  }
  return words;
}

Val fit_to_half(Kernel& kernel, Vals& values, int64_t low, int64_t high) {
  constexpr int64_t fraction_bits = 23;
  constexpr int64_t last_exponent = 254;
  OpBuilder& ops = kernel.code.ops;
  const auto power_of_two = [&](Val biased) { return bitcast(ops.getF32Type(), biased << fraction_bits); };
  // Both the unit and its inverse stay normal numbers.
  Val largest = kernel.code.constant(ops.getF32Type(), std::ldexp(1.0, half_top - 126));
  for (const Val value : values) largest = larger_number(abs(value), largest);
  largest = kernel.combine_lanes(largest, larger_number, low, high);
  const Val exponent = (bitcast(ops.getI32Type(), largest) >> fraction_bits) - half_top;
  const Val inverse = power_of_two(last_exponent - exponent);
  for (Val& value : values) value = value * inverse;
  return power_of_two(exponent);
}

Vals take_poison(DType dtype, Vals& words) {
  const int64_t each = dtype == DType::f32 ? 0x10000 : 0x10001;
  const int64_t least_exponent = dtype == DType::f16 ? 0x400 : 0x80;
  Vals marks;
  for (Val& word : words) {
    // An exponent of all ones carries into the sign bit. The mark is the bit below the sign, which by itself
    // is the number 2 in every type. Clearing it makes the element finite.
    const Val carries = (word & ((0x8000 - least_exponent) * each)) + (least_exponent * each);
    marks.push_back(shift_right_unsigned(carries, 1) & (0x4000 * each));
    word = word ^ marks.back();
  }
  return marks;
}

Val larger_number(Val a, Val b) { return a.builder().emit<mlir::LLVM::MaxNumOp>(a.value(), b.value()); }

Val quick_exp(Val x) {
  Builder& code = x.builder();
  return code.emit<mlir::LLVM::CallIntrinsicOp>(x.type(), code.ops.getStringAttr("llvm.nvvm.ex2.approx.ftz"),
                                                (x * std::numbers::log2e).value());
}

} // namespace fhc::cuda
