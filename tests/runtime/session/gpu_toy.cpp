#include "tests/runtime/session/gpu_toy.h"

#include "tests/runtime/core/tables.h"

#include <iterator>
#include <span>

namespace fh::test {
namespace {

constexpr const char* ptx = R"(
.version 7.0
.target sm_80
.address_size 64
.extern .shared .align 4 .b8 room[];

.visible .entry add(.param .u64 sizes, .param .u64 x, .param .u64 term, .param .u64 y) {
  .reg .b64 %n, %i, %step, %x, %y, %at;
  .reg .b32 %a, %b, %term;
  .reg .pred %done;
  ld.param.u64 %at, [sizes];
  ld.global.u64 %n, [%at];
  ld.param.u64 %at, [term];
  ld.global.u32 %term, [%at];
  ld.param.u64 %x, [x];
  ld.param.u64 %y, [y];
  mov.u32 %a, %ctaid.x;
  mov.u32 %b, %tid.x;
  mad.lo.u32 %a, %a, 32, %b;
  cvt.u64.u32 %i, %a;
  mov.u32 %a, %nctaid.x;
  mul.wide.u32 %step, %a, 32;
again:
  setp.ge.s64 %done, %i, %n;
  @%done ret;
  mad.lo.u64 %at, %i, 4, %x;
  ld.global.u32 %a, [%at];
  add.u32 %a, %a, %term;
  mad.lo.u64 %at, %i, 4, %y;
  st.global.u32 [%at], %a;
  add.u64 %i, %i, %step;
  bra again;
}

.visible .entry mix(.param .u64 hash, .param .u64 a, .param .u64 b) {
  .reg .b64 %at;
  .reg .b32 %a, %b, %hash;
  ld.param.u64 %at, [hash];
  ld.param.u32 %a, [a];
  ld.param.u32 %b, [b];
  ld.global.u32 %hash, [%at];
  mad.lo.u32 %a, %a, 10, %b;
  mad.lo.u32 %hash, %hash, 3, %a;
  st.global.u32 [%at], %hash;
  ret;
}

.visible .entry grid(.param .u64 blocks) {
  .reg .b64 %at;
  .reg .b32 %count;
  ld.param.u64 %at, [blocks];
  mov.u32 %count, %nctaid.x;
  st.shared.u32 [room + 65532], %count;
  st.global.u32 [%at], %count;
  ret;
}
)";

enum : uint8_t { add, mix, grid };
constexpr fh_kernel kernels[] = {{"add", 32, 3, 1, 0}, {"mix", 1, 1, 1, 0}, {"grid", 1, 5000, 3, 64 << 10}};
constexpr fh_device_model device{ptx, 80, 11000, std::size(kernels), kernels, gpu_toy_arena_bytes};

constexpr fh_size sizes[] = {{"n", 0, gpu_toy_arena_bytes / 4}, {"iterations", 0, 100}};
constexpr int64_t n = 0, iterations = 1;
constexpr fh_extent length = sum_of<n>("n");
constexpr fh_tensor x{"x", FH_I32, 1, &length}, y{"y", FH_I32, 1, &length},
    blocks{"blocks", FH_I32, 0, nullptr};
constexpr fh_variable variables[] = {{{"trained", FH_I32, 0, nullptr}, 0, 4},
                                     {{"hash", FH_I32, 0, nullptr}, 4, -1}};

constexpr fh_step launch(int64_t kernel, std::span<const fh_argument> arguments,
                         const fh_range* born = nullptr, const fh_range* dying = nullptr) {
  return {kernel,
          std::ssize(arguments),
          arguments.data(),
          {},
          0,
          nullptr,
          born != nullptr,
          born,
          dying != nullptr,
          dying};
}

constexpr fh_argument all_sizes{FH_ARGUMENT_SIZES}, input{FH_ARGUMENT_INPUT}, output{FH_ARGUMENT_OUTPUT},
    arena{FH_ARGUMENT_ARENA}, trained{FH_ARGUMENT_STATE};
constexpr fh_argument first_half[] = {all_sizes, input, {FH_ARGUMENT_WEIGHTS}, arena};
constexpr fh_argument second_half[] = {all_sizes, arena, trained, output};
constexpr fh_argument shortcut[] = {all_sizes, input, trained, output};
constexpr fh_argument mixed[] = {{FH_ARGUMENT_STATE, 4}, {FH_ARGUMENT_COUNTER, 0}, {FH_ARGUMENT_COUNTER, 1}};
constexpr fh_range buffer{0, gpu_toy_arena_bytes};

constexpr fh_step shift_steps[] = {launch(add, first_half, &buffer),
                                   launch(add, second_half, nullptr, &buffer)};
constexpr fh_step late_steps[] = {launch(add, first_half, &buffer, &buffer), launch(add, second_half)};
constexpr fh_step short_step = launch(add, shortcut);
constexpr fh_step grid_step = launch(grid, {&output, 1});
constexpr fh_step mix_step = launch(mix, mixed);
constexpr fh_step inner_loop{.kernel = -1, .trip_count = fixed(2), .step_count = 1, .steps = &mix_step};
constexpr fh_step outer_loop{
    .kernel = -1, .trip_count = sum_of<iterations>("iterations"), .step_count = 1, .steps = &inner_loop};

constexpr fh_variant shift_variants[] = {{1, &n, 1, 1, &short_step}, {0, nullptr, 1, 2, shift_steps}};
constexpr fh_variant idle_variants[] = {{1, &n, 1, 0, nullptr}, {0, nullptr, 1, 2, shift_steps}};
constexpr fh_variant late_variant{0, nullptr, 1, 2, late_steps};
constexpr fh_variant mix_variant{0, nullptr, 1, 1, &outer_loop};
constexpr fh_variant grid_variant{0, nullptr, 1, 1, &grid_step};

constexpr fh_entry from_x_to_y(const char* name, std::span<const fh_variant> variants) {
  return {.name = name,
          .size_count = 1,
          .sizes = &n,
          .input_count = 1,
          .inputs = &x,
          .output_count = 1,
          .outputs = &y,
          .variant_count = std::ssize(variants),
          .variants = variants.data()};
}

constexpr fh_entry entries[] = {
    from_x_to_y("shift", shift_variants),
    from_x_to_y("late", {&late_variant, 1}),
    from_x_to_y("idle", idle_variants),
    {.name = "mix", .size_count = 1, .sizes = &iterations, .variant_count = 1, .variants = &mix_variant},
    {.name = "grid", .output_count = 1, .outputs = &blocks, .variant_count = 1, .variants = &grid_variant}};

} // namespace

const fh_model gpu_toy{.abi_version = FH_ABI_VERSION,
                       .cpu_features = "",
                       .checkpoint = "",
                       .size_count = std::size(sizes),
                       .sizes = sizes,
                       .entry_count = std::size(entries),
                       .entries = entries,
                       .weight_bytes = sizeof gpu_toy_weights,
                       .state_bytes = 8,
                       .variable_count = std::size(variables),
                       .variables = variables,
                       .device = &device};

} // namespace fh::test
