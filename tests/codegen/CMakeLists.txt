fhc_add_library(fhc_test_cases
  cases/attention.cpp cases/contractions.cpp cases/elementwise.cpp cases/gradients.cpp cases/indexing.cpp
  cases/layers.cpp cases/quantized.cpp cases/found.cpp cases/composites.cpp cases/experts.cpp
  cases/reductions.cpp cases/rows.cpp cases/signals.cpp
  cases/samples.cpp cases/scans.cpp cases/state.cpp cases/tiles.cpp cases/views.cpp cases/large.cpp)
target_compile_options(fhc_test_cases PRIVATE -O0)
fhc_compile_in_groups(fhc_test_cases)
target_link_libraries(fhc_test_cases PUBLIC fh_dsl INTERFACE $<LINK_ONLY:fhc_test_reference>)

fhc_add_test(ops_test SOURCES ops_test.cpp LIBRARIES fhc_test_cases fhc_test_jit)
fhc_add_test(gradients_test SOURCES gradients_test.cpp LIBRARIES fhc_test_cases fhc_test_jit)
fhc_add_test(codegen_test SOURCES bf16_test.cpp calls_test.cpp known_gradients_test.cpp maths_test.cpp LIBRARIES fhc_test_jit)
fhc_add_test(quantized_test SOURCES quantized_test.cpp LIBRARIES fhc_test_cases fhc_test_jit)
fhc_add_test(targets_test SOURCES targets_test.cpp LIBRARIES fhc_test_cases fhc_test_jit)
fhc_add_test(tf32_test SOURCES tf32_test.cpp LIBRARIES fhc_test_jit)
fhc_use_ptxsim(tf32_test)
fhc_add_test(wgmma_test SOURCES wgmma_test.cpp cost_test.cpp LIBRARIES fhc_test_cases fhc_test_jit)
fhc_use_ptxsim(wgmma_test)
fhc_add_test(gpu_attention_test SOURCES gpu_attention_test.cpp LIBRARIES fhc_test_cases fhc_test_jit)
fhc_use_ptxsim(gpu_attention_test)
fhc_add_test(vertical_fusion_test SOURCES vertical_fusion_test.cpp LIBRARIES fhc_test_jit)
fhc_use_ptxsim(vertical_fusion_test)
fhc_add_test(growth_test SOURCES growth_test.cpp LIBRARIES fhc_test_jit)
fhc_use_ptxsim(growth_test)
fhc_add_test(sums_test SOURCES sums_test.cpp LIBRARIES fhc_test_jit)
add_test(NAME sums_cuda_test COMMAND sums_test)
add_dependencies(sums_test ptxsim)
fhc_use_ptxsim(sums_cuda_test)
set_tests_properties(sums_cuda_test PROPERTIES ENVIRONMENT FHC_TARGET=cuda:sm_90)

# The same cases as PTX, in the interpreter. A last test then reads the PTX that they leave.
set(ptx_folder ${CMAKE_CURRENT_BINARY_DIR}/ptx)
add_test(NAME ptx_folder_emptied COMMAND ${CMAKE_COMMAND} -E rm -rf ${ptx_folder})
set_tests_properties(ptx_folder_emptied PROPERTIES FIXTURES_SETUP empty_ptx_folder)
foreach(suite ops gradients)
  add_test(NAME ${suite}_cuda_test COMMAND ${suite}_test)
  add_dependencies(${suite}_test ptxsim)
  fhc_use_ptxsim(${suite}_cuda_test)
  set_tests_properties(${suite}_cuda_test PROPERTIES TIMEOUT 900
    ENVIRONMENT "FHC_TARGET=cuda:sm_90,cuda:sm_80;FHC_PTX_FOLDER=${ptx_folder}"
    FIXTURES_REQUIRED empty_ptx_folder FIXTURES_SETUP full_ptx_folder)
endforeach()
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
add_test(NAME ptx_forms_test COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/ptx_forms_test.py ${ptx_folder})
set_tests_properties(ptx_forms_test PROPERTIES FIXTURES_REQUIRED full_ptx_folder)
fhc_start_early(gradients_cuda_test ops_cuda_test gradients_test ops_test ptx_folder_emptied)
