find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

set(environment FHC=$<TARGET_FILE:fhc> FHC_CALLER=$<TARGET_FILE:caller> FHC_ASSEMBLER=${CMAKE_C_COMPILER}
  "CXX=${FHC_TEST_CXX}" PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/models)
foreach(test gpu_commands_test gpu_estimates_test gpu_kernels_test gpu_library_test gpu_parity_test
    gpu_rows_test gpu_sampling_test gpu_smoke_test gpu_training_test)
  add_test(NAME ${test} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${test}.py)
  set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 ENVIRONMENT "${environment}")
  fhc_use_ptxsim(${test})
endforeach()
fhc_start_early(gpu_kernels_test gpu_parity_test gpu_smoke_test)
