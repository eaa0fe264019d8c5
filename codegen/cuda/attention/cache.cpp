#include "codegen/cuda/attention/cache.h"

#include "codegen/common/numerics.h"
#include "codegen/cuda/attention/fragments.h"
#include "compiler/analysis/operands.h"

#include <numeric>

namespace fhc::cuda {
Cached::Cached(Value tensor) : tensor_(tensor), storage_(storage_of(tensor)), dtype_(type_of(tensor).dtype) {
  if (storage_.is_16_bit()) dtype_ = storage_.dtype;
  if (storage_.layout == OperandLayout::scaled_bytes &&
      (storage_.scaled_run == width() || storage_.scaled_run % least_scaled_run == 0))
    dtype_ = DType::i8;
}

Coordinates Cached::place_in_source(Kernel& kernel, const Coordinates& at, const Lanes& lanes) const {
  Coordinates place;
  Elements views(kernel.indices, 1);
  views.bind(storage_.source, [&](const Coordinates& asked, const Lanes&) {
    place = asked;
    return kernel.code.constant(kernel.code.ops.getF32Type(), 0);
  });
  views.at(tensor_, at, lanes);
  return place;
}

Val Cached::bits(Kernel& kernel, const Coordinates& at, const Lanes& lanes) const {
  if (dtype_ == DType::i8)
    return kernel.elements.at(storage_.codes, place_in_source(kernel, at, lanes), lanes);
  if (is_16_bit() && is_in_memory()) {
    const Index offset =
        kernel.indices.flatten(place_in_source(kernel, at, lanes), shape_of(storage_.source));
    if (offset.is_contiguous() && offset.first_lane().is_multiple_of(2)) {
      const Buffer words = kernel.argument(storage_.source).from(0, DType::i32);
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
    at.back() = kernel.indices.of(Dim(first)).along_lanes(lanes) * storage_.scaled_run;
    const Val some = kernel.elements.at(storage_.scales, place_in_source(kernel, at, {lanes}), {lanes});
    all.append(lanes_in(some.spread(lanes)));
  }
  return all;
}

} // namespace fhc::cuda
