find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

foreach(name folders_test manual_test)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}.py)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 3600 ENVIRONMENT
    "FHC=$<TARGET_FILE:fhc>;CXX=c++;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/models")
endforeach()
fhc_start_early(manual_test)
