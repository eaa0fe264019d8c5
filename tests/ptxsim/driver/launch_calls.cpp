// The driver's calls that launch kernels.
#include "tests/ptxsim/driver/driver.h"

#include <cstring>

namespace ptxsim {
namespace {

/// This mirrors CUlaunchAttribute.
struct LaunchAttribute {
  static constexpr int ignore = 0, programmatic_stream_serialization = 6;
  int id;
  alignas(8) std::array<int, 16> value;
};

/// This mirrors CUlaunchConfig.
struct LaunchConfig {
  Dim3 grid, block;
  unsigned shared_bytes;
  const void* stream;
  const LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

void check_shape(const Launch& launch, const LoadedFunction& function) {
  const Kernel& kernel = *launch.kernel;
  for (int axis = 0; axis < 3; ++axis)
    if (launch.grid[axis] - 1 >= Device::max_grid[axis] || launch.block[axis] - 1 >= Device::max_block[axis])
      fail(Status::invalid_value, {kernel.name, ": on axis ", axis, " the grid cannot be ", launch.grid[axis],
                                   " with blocks of ", launch.block[axis]});
  if (volume(launch.block) > std::min<uint64_t>(function.thread_limit(), Device::max_threads) ||
      kernel.required_threads.value_or(launch.block) != launch.block)
    fail(Status::invalid_value,
         {kernel.name, " cannot run in this block of ", volume(launch.block), " threads"});
  if (launch.dynamic_shared_bytes > function.max_dynamic_shared_bytes)
    fail(Status::invalid_value, {kernel.name, " may have ", function.max_dynamic_shared_bytes,
                                 " bytes of dynamic shared memory, not ", launch.dynamic_shared_bytes});
}

std::vector<std::byte> copy_arguments(const Kernel& kernel, void** pointers) {
  std::vector<std::byte> bytes(kernel.parameter_bytes);
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    if (pointers == nullptr || pointers[i] == nullptr)
      fail(Status::invalid_value, {"argument ", i, " is missing"});
    std::memcpy(bytes.data() + kernel.parameters[i].offset, pointers[i], kernel.parameters[i].bytes);
  }
  return bytes;
}

bool asks_to_overlap(const LaunchConfig& config) {
  bool overlaps = false;
  for (unsigned i = 0; i < config.attribute_count; ++i) {
    const LaunchAttribute& attribute = (&out(config.attributes))[i];
    if (attribute.id == LaunchAttribute::programmatic_stream_serialization)
      overlaps = attribute.value[0] != 0;
    else if (attribute.id != LaunchAttribute::ignore)
      fail(Status::not_supported, {"launch attribute ", attribute.id, " is not simulated"});
  }
  return overlaps;
}

void submit_launch(Driver& d, const LaunchConfig& config, const void* handle, void** arguments,
                   void** extra) {
  if (extra != nullptr) fail(Status::not_supported, {"pass the arguments one by one"});
  const LoadedFunction& function = d.functions.at(handle);
  Stream& stream = d.stream(config.stream);
  const Launch launch{function.kernel,
                      config.grid,
                      config.block,
                      config.shared_bytes,
                      copy_arguments(*function.kernel, arguments),
                      &stream,
                      asks_to_overlap(config)};
  check_shape(launch, function);
  if (launch.overlaps && d.device->sm < 90)
    fail(Status::not_supported, {"launches overlap only from sm_90 on"});
  if (launch.overlaps) d.block.overlap.enabled = true;
  d.submit(stream, [&d, launch] {
    const Kernel& kernel = *launch.kernel;
    d.statistics.grids.push_back({kernel.name, volume(launch.grid), volume(launch.block),
                                  kernel.static_shared_bytes + launch.dynamic_shared_bytes, launch.overlaps});
    d.block.run(launch, d.device->schedule, d.statistics.kernels[kernel.name]);
  });
}

} // namespace

extern "C" int cuLaunchKernel(void* handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                              unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                              void* stream, void** arguments, void** extra) {
  const LaunchConfig config{{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream};
  return call([&](Driver& d) { submit_launch(d, config, handle, arguments, extra); });
}

extern "C" int cuLaunchKernelEx(const void* config, void* handle, void** arguments, void** extra) {
  return call([&](Driver& d) {
    submit_launch(d, out(static_cast<const LaunchConfig*>(config)), handle, arguments, extra);
  });
}

/// Registers are not allocated here. They are taken to limit a kernel to the blocks that it asks for, if any.
extern "C" int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void* handle, int threads,
                                                           size_t dynamic_shared_bytes) {
  return call([&](Driver& d) {
    const Kernel& kernel = *d.functions.at(handle).kernel;
    if (threads <= 0) fail(Status::invalid_value, {"a block needs threads"});
    const uint64_t shared = round_up(kernel.static_shared_bytes + dynamic_shared_bytes, 128);
    out(blocks) = std::min<uint64_t>(
        {Device::max_resident_blocks, Device::max_resident_threads / round_up(threads, warp_size),
         (d.device->shared_bytes + Device::reserved_shared_bytes) / (shared + Device::reserved_shared_bytes),
         kernel.resident_blocks != 0 ? kernel.resident_blocks : UINT32_MAX});
  });
}

} // namespace ptxsim
