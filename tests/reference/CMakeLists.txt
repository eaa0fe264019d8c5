fhc_add_test(reference_test SOURCES evaluate_test.cpp pytorch_test.cpp LIBRARIES fhc_test_cases fhc_test_reference)

# Hands the cases' inputs to tests/peers/op_digests.py.
add_executable(dump_cases dump_cases.cpp)
target_link_libraries(dump_cases PRIVATE fhc_test_cases)
set_target_properties(dump_cases PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
