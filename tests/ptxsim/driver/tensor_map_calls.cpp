// The driver's call that describes a tensor for bulk copies.
#include "tests/ptxsim/driver/driver.h"
#include "tests/ptxsim/machine/tensor_map.h"

#include <cstring>

namespace ptxsim {
namespace {

/// The index is a CUtensorMapDataType. Later types are converted or packed, which is not simulated.
constexpr std::array<uint8_t, 10> element_bytes{1, 2, 4, 4, 8, 8, 2, 4, 8, 2};

void require_of_map(bool holds, const char* rule) {
  if (!holds) fail(Status::invalid_value, {rule});
}

} // namespace

extern "C" int cuTensorMapEncodeTiled(void* result, unsigned type, uint32_t rank, uint64_t address,
                                      const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                                      const uint32_t* steps, int interleave, unsigned swizzle,
                                      int /*promotion*/, int fill) {
  return call([&](Driver& d) {
    if (d.device->sm < 90) fail(Status::not_supported, {"tensor maps need sm_90"});
    if (type >= element_bytes.size() || interleave != 0 || swizzle > 3 || fill != 0)
      fail(Status::not_supported, {"this type, interleaving, swizzle or fill is not simulated"});
    require_of_map(result != nullptr && reinterpret_cast<uintptr_t>(result) % TensorMap::alignment == 0,
                   "the map must be aligned to 64 bytes");
    require_of_map(rank >= 1 && rank <= TensorMap::max_rank, "the rank must be from 1 to 5");
    require_of_map(address % line_bytes == 0, "the tensor must be aligned to 16 bytes");

    TensorMap map{.address = address, .rank = rank, .swizzle_bytes = line_bytes << swizzle};
    for (uint32_t axis = 0; axis < rank; ++axis) {
      if ((&out(steps))[axis] != 1) fail(Status::not_supported, {"element strides are not simulated"});
      map.sizes[axis] = (&out(sizes))[axis];
      map.box[axis] = (&out(box))[axis];
      map.strides[axis] = axis == 0 ? element_bytes[type] : (&out(strides))[axis - 1];
      require_of_map(map.sizes[axis] - 1 <= UINT32_MAX, "a size must be from 1 to 2^32");
      require_of_map(map.box[axis] - 1 < 256, "a side of the box must be from 1 to 256");
      require_of_map(axis == 0 || (map.strides[axis] % line_bytes == 0 && map.strides[axis] >> 40 == 0),
                     "a stride must be a multiple of 16 below 2^40");
    }
    const uint64_t row = map.box[0] * map.strides[0];
    require_of_map(row % line_bytes == 0, "a row of the box must be a multiple of 16 bytes");
    require_of_map(swizzle == 0 || row <= map.swizzle_bytes, "a row of the box must fit in the swizzle");
    if (swizzle != 0 && row < map.swizzle_bytes)
      fail(Status::not_supported, {"rows that are shorter than the swizzle are not simulated"});
    std::memcpy(result, &map, sizeof map);
  });
}

} // namespace ptxsim
