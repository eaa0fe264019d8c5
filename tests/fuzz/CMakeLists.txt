# With FHC_SANITIZE each target is a libFuzzer program. Otherwise it only replays the files that it is given.
fhc_add_library(fhc_fuzz_support checkpoint_checks.cpp target.cpp)
target_link_libraries(fhc_fuzz_support PUBLIC fh_diagnostics fhc_test_support)

if(FHC_SANITIZE)
  foreach(library fh_support fh_settings fh_checkpoints fh_text fh_weights fh_data fh_library)
    target_compile_options(${library} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/runtime/core/packed.c
               TARGET_DIRECTORY fh_core APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
  add_library(fhc_fuzz_main OBJECT json_mutation.cpp libfuzzer.cpp)
  target_link_options(fhc_fuzz_main INTERFACE -fsanitize=fuzzer LINKER:--wrap=mmap,--wrap=munmap)
  target_link_libraries(fhc_fuzz_main PRIVATE fh_support)
else()
  add_library(fhc_fuzz_main OBJECT replay.cpp)
  target_link_libraries(fhc_fuzz_main PUBLIC fhc_fuzz_support)
endif()

function(add_fuzzer name)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fhc_fuzz_main fhc_fuzz_support ${ARGN})
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

add_fuzzer(safetensors)
add_fuzzer(gguf)
add_fuzzer(hct)
add_fuzzer(tokenizer fh_text)
add_fuzzer(csv fh_data)
add_fuzzer(template fh_text)
add_fuzzer(schema fh_text)
add_fuzzer(settings)
add_fuzzer(packed fh_weights fh_text fh_library)

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
add_test(NAME fuzz_seeds_test
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/fuzz.py --programs ${CMAKE_CURRENT_BINARY_DIR} --replay)
set_tests_properties(fuzz_seeds_test PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/models)
