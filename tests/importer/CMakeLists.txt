find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

foreach(test onnx_files_test onnx_graphs_test onnx_suite_test)
  add_test(NAME ${test} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${test}.py)
  set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900
    ENVIRONMENT "FHC=$<TARGET_FILE:fhc>;CXX=${FHC_TEST_CXX};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/models")
  fhc_use_ptxsim(${test})
endforeach()
