#include "codegen/cuda/attention/cache.h"

#include "codegen/common/numerics.h"
#include "codegen/cuda/attention/fragments.h"
#include "compiler/ir/properties.h"

#include <numeric>

namespace fhc::cuda {
namespace {

bool only_views_or_widens(Operation* op) {
  if (auto convert = dyn_cast<ConvertOp>(op))
    return is_exact_conversion(type_of(convert.getInput()).dtype, type_of(convert).dtype);
  return is_view(op);
}

/// Tells whether channels that are adjacent in the op's operand stay adjacent, and complete, in its result.
bool keeps_channels_together(Operation* op) {
  const int64_t last = type_of(op->getResult(0)).rank() - 1;
  if (auto transpose = dyn_cast<TransposeOp>(op)) return transpose.getPermutation().back() == last;
  if (auto slice = dyn_cast<SliceOp>(op)) return std::cmp_not_equal(slice.getAxis(), last);
  return isa<ReshapeOp, PinOp>(op);
}

} // namespace

Cached::Cached(Value tensor) : tensor_(tensor), source_(tensor), dtype_(type_of(tensor).dtype) {
  while (source_.getDefiningOp() != nullptr && only_views_or_widens(source_.getDefiningOp()))
    source_ = source_.getDefiningOp()->getOperand(0);
  if (const DType kept = type_of(source_).dtype; kept == DType::f16 || kept == DType::bf16)
    dtype_ = kept;
  else
    find_bytes();
}

void Cached::find_bytes() {
  auto product = source_.getDefiningOp<MapOp>();
  if (!product || product.getFunction() != Function::mul) return;
  int64_t run = width();
  for (Value value = tensor_; value != source_;) {
    if (!keeps_channels_together(value.getDefiningOp())) return;
    value = value.getDefiningOp()->getOperand(0);
    if (shape_of(value).empty() || !shape_of(value).back().is_static()) return;
    run = std::gcd(run, shape_of(value).back().value());
  }
  for (const Value factor : product.getInputs()) {
    if (auto convert = factor.getDefiningOp<ConvertOp>();
        convert && type_of(convert.getInput()).dtype == DType::i8)
      codes_ = convert.getInput();
    auto broadcast = factor.getDefiningOp<BroadcastOp>();
    if (broadcast && (shape_of(broadcast.getInput()).empty() || shape_of(broadcast.getInput()).back() == 1))
      scales_ = factor;
  }
  if (!codes_ || !scales_ || (run != width() && run % least_scaled_run != 0)) return;
  dtype_ = DType::i8;
  scaled_run_ = run;
}

Coordinates Cached::place_in_source(Kernel& kernel, const Coordinates& at, const Lanes& lanes) const {
  Coordinates place;
  Elements views(kernel.indices, 1);
  views.bind(source_, [&](const Coordinates& asked, const Lanes&) {
    place = asked;
    return kernel.code.constant(kernel.code.ops.getF32Type(), 0);
  });
  views.at(tensor_, at, lanes);
  return place;
}

Val Cached::bits(Kernel& kernel, const Coordinates& at, const Lanes& lanes) const {
  if (dtype_ == DType::i8) return kernel.elements.at(codes_, place_in_source(kernel, at, lanes), lanes);
  if (is_16_bit() && is_in_memory()) {
    const Index offset = kernel.indices.flatten(place_in_source(kernel, at, lanes), shape_of(source_));
    if (offset.is_contiguous() && offset.first_lane().is_multiple_of(2)) {
      const Buffer words = kernel.argument(source_).from(0, DType::i32);
      return reinterpret(memory_type(kernel.code, dtype_),
                         words.load_vector(offset.first_lane() / 2, lanes.count / 2));
    }
  }
  return to_memory(kernel.elements.at(tensor_, at, lanes), dtype_);
}

Vals Cached::scales(Kernel& kernel, Coordinates at) const {
  const int64_t lanes = std::gcd(scale_count(), vector_lanes);
  Vals all;
  for (int64_t first = 0; first < scale_count(); first += lanes) {
    at.back() = kernel.indices.of(Dim(first)).along_lanes(lanes) * scaled_run_;
    const Val some = kernel.elements.at(scales_, place_in_source(kernel, at, {lanes}), {lanes});
    all.append(lanes_in(some.spread(lanes)));
  }
  return all;
}

} // namespace fhc::cuda
