#include "tests/ptxsim/driver/device.h"

#include <charconv>

namespace ptxsim {
namespace {

constexpr Device h200{"ptxsim sm_90", 90, 132, 60 << 20, 227 << 10, uint64_t{139} << 30};
constexpr Device b200{"ptxsim sm_100", 100, 148, 126 << 20, 227 << 10, uint64_t{178} << 30};
constexpr Device a100{"ptxsim sm_80", 80, 108, 40 << 20, 163 << 10, uint64_t{40} << 30};

std::string_view setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

template <class T>
T number_setting(const char* name, T otherwise) {
  const std::string_view text = setting(name, "");
  if (text.empty()) return otherwise;
  T value = 0;
  if (std::from_chars(text.begin(), text.end(), value).ptr != text.end() || value <= 0)
    fail(Status::invalid_value, {name, " must be a positive integer, not '", text, "'"});
  return value;
}

} // namespace

int Device::driver_version_from_environment() {
  return number_setting("PTXSIM_DRIVER_VERSION", h200.driver_version);
}

Device Device::from_environment() {
  const std::string_view model = setting("PTXSIM_DEVICE", "sm_90"),
                         order = setting("PTXSIM_ORDER", "forward");
  if (model == "none") fail(Status::no_device);
  if (model != "sm_80" && model != "sm_90" && model != "sm_100")
    fail(Status::invalid_value, {"PTXSIM_DEVICE must be sm_80, sm_90, sm_100 or none, not '", model, "'"});
  if (order != "forward" && order != "reverse")
    fail(Status::invalid_value, {"PTXSIM_ORDER must be forward or reverse, not '", order, "'"});
  Device device = model == "sm_80" ? a100 : h200;
  if (model == "sm_100") device = b200;
  device.multiprocessors = number_setting("PTXSIM_MULTIPROCESSORS", device.multiprocessors);
  device.memory_bytes = number_setting("PTXSIM_MEMORY", device.memory_bytes);
  device.driver_version = driver_version_from_environment();
  device.count = number_setting("PTXSIM_DEVICE_COUNT", device.count);
  device.compile_milliseconds = number_setting("PTXSIM_COMPILE_MILLISECONDS", device.compile_milliseconds);
  device.schedule = {order == "reverse",
                     number_setting("PTXSIM_MAX_ITERATIONS", device.schedule.max_iterations)};
  return device;
}

Level Device::level() const {
  // CUDA 11.0 brought PTX 7.0. They keep in step, except that 12.6 brought no new version.
  const int cuda = driver_version / 1000 * 10 + driver_version % 1000 / 10;
  return {sm, cuda - 40 - (cuda >= 126 && cuda < 130)};
}

int Device::attribute(int number) const {
  const std::pair<int, int64_t> attributes[] = {
      {1, max_threads},
      {2, max_block[0]},
      {3, max_block[1]},
      {4, max_block[2]},
      {5, max_grid[0]},
      {6, max_grid[1]},
      {7, max_grid[2]},
      {8, default_shared_bytes},
      {9, 65536}, // constant memory
      {10, warp_size},
      {12, 65536}, // registers of a block
      {16, multiprocessors},
      {18, 0}, // integrated
      {19, 1}, // can map host memory
      {38, l2_bytes},
      {39, max_resident_threads},
      {41, 1}, // unified addressing
      {75, sm / 10},
      {76, sm % 10},
      {81, shared_bytes + reserved_shared_bytes}, // of a multiprocessor
      {82, 65536},                                // registers of a multiprocessor
      {95, 0},                                    // cooperative launch
      {97, shared_bytes},
      {106, max_resident_blocks},
      {111, reserved_shared_bytes},
  };
  for (const auto& [known, value] : attributes)
    if (known == number) return value;
  fail(Status::invalid_value, {"device attribute ", number, " is not simulated"});
}

} // namespace ptxsim
