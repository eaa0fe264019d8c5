# The stand-in driver: build/tests/ptxsim/libcuda.so.1. It is never installed.
add_library(ptxsim SHARED
  error.cpp
  syntax/lexer.cpp syntax/names.cpp syntax/parser.cpp
  machine/access.cpp machine/barriers.cpp machine/block.cpp machine/footprint.cpp machine/global_memory.cpp
  machine/mbarriers.cpp machine/overlap.cpp machine/products.cpp machine/proxy.cpp machine/races.cpp
  machine/region.cpp machine/traffic.cpp machine/warp.cpp
  lower/builder.cpp lower/form.cpp lower/function.cpp lower/instruction.cpp lower/module.cpp lower/scope.cpp
  isa/atomics.cpp isa/bits.cpp isa/bulk_copies.cpp isa/collectives.cpp isa/comparisons.cpp isa/control.cpp
  isa/conversions.cpp isa/formats.cpp isa/integers.cpp isa/matrices.cpp isa/mbarriers.cpp isa/memory.cpp
  isa/reals.cpp isa/warpgroup_products.cpp
  driver/context_calls.cpp driver/copy_calls.cpp driver/device.cpp driver/driver.cpp driver/extra_calls.cpp
  driver/kernel_calls.cpp driver/launch_calls.cpp driver/memory_calls.cpp driver/statistics.cpp
  driver/stream_calls.cpp driver/tensor_map_calls.cpp)
target_link_libraries(ptxsim PRIVATE fhc_conventions)
target_link_options(ptxsim PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,defs)
set_target_properties(ptxsim PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_precompile_headers(ptxsim PRIVATE
  <algorithm> <array> <charconv> <chrono> <cmath> <deque> <functional> <map> <memory> <mutex> <optional> <span> <string>
  <thread> <unordered_map> <vector>)

# Each operation must round exactly once. Whatever the build type, the lanes' loops must be vectorised.
target_compile_options(ptxsim PRIVATE -O2 -ffp-contract=off -fno-math-errno -fno-semantic-interposition)
include(CheckCXXSourceRuns)
check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("x86-64-v3"); }]] PTXSIM_HOST_HAS_AVX2)
if(PTXSIM_HOST_HAS_AVX2)
  target_compile_options(ptxsim PRIVATE -march=x86-64-v3)
endif()

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
find_program(PTXSIM_CLANG NAMES clang-22 clang)

function(add_ptxsim_test name script)
  add_test(NAME ptxsim_${name}_test
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/tests/${script}_test.py ${ARGN})
  set_tests_properties(ptxsim_${name}_test PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300
    ENVIRONMENT "PTXSIM=$<TARGET_SONAME_FILE:ptxsim>;PTXSIM_CLANG=${PTXSIM_CLANG}")
endfunction()

add_ptxsim_test(faults faults)
add_ptxsim_test(hopper hopper)
add_ptxsim_test(overlap overlap)
add_ptxsim_test(calls calls)
add_ptxsim_test(extras extras)
add_ptxsim_test(programs programs Written)
add_ptxsim_test(llvm programs Compiled)
add_ptxsim_test(recorded_kernels recorded replay.py)
add_ptxsim_test(recorded_calls recorded driver.py)
if(NOT PTXSIM_CLANG)
  set_tests_properties(ptxsim_llvm_test PROPERTIES DISABLED TRUE)
endif()
