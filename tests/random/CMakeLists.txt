# The generator needs the DSL alone.
fhc_add_library(fhc_test_recipes
  draft.cpp element_moves.cpp flow_moves.cpp layer_moves.cpp operands.cpp recipe.cpp shrink.cpp signal_moves.cpp
  sum_moves.cpp view_moves.cpp)
target_compile_options(fhc_test_recipes PRIVATE -O0)
fhc_compile_in_groups(fhc_test_recipes)
target_link_libraries(fhc_test_recipes PUBLIC fh_dsl INTERFACE $<LINK_ONLY:fhc_test_cases> $<LINK_ONLY:fhc_test_trials>)

fhc_add_mlir_library(fhc_test_trials leeway.cpp spelling.cpp trial.cpp)
target_link_libraries(fhc_test_trials PUBLIC fhc_test_jit)

add_executable(random_graphs random_graphs.cpp)
target_compile_options(random_graphs PRIVATE -O0)
target_link_libraries(random_graphs PRIVATE fhc_test_recipes fhc_test_trials)
set_target_properties(random_graphs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

fhc_add_test(random_test SOURCES random_test.cpp LIBRARIES fhc_test_recipes fhc_test_trials)
add_test(NAME random_graphs_test COMMAND random_graphs 0 40)
add_test(NAME random_graphs_cuda_test COMMAND random_graphs 40 21 cuda:sm_90,cuda:sm_80,cuda:sm_90+tf32)
fhc_use_ptxsim(random_graphs_cuda_test)
add_dependencies(random_graphs ptxsim)
