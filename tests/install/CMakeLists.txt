find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

add_test(NAME install_test COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/install_test.py)
set_tests_properties(install_test PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 ENVIRONMENT
  "FHC=$<TARGET_FILE:fhc>;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/models")
fhc_start_early(install_test)
