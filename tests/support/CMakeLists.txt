find_package(Catch2 REQUIRED)

fhc_add_library(fhc_test_support main.cpp files.cpp)
target_compile_definitions(fhc_test_support PRIVATE FHC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(fhc_test_support PUBLIC -O0)
target_link_libraries(fhc_test_support PUBLIC Catch2::Catch2)

# A Catch2 program that CTest runs as one test. If a case skips and none fails, CTest shows the
# program as skipped, so cases that need outside files go into a program of their own.
function(fhc_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE fhc_test_support ${ARG_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

# Runs a test against the stand-in for the GPU's driver, which is then built with any target of the same name.
function(fhc_use_ptxsim test)
  set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT_MODIFICATION
    "LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/tests/ptxsim")
  if(TARGET ${test})
    add_dependencies(${test} ptxsim)
  endif()
endfunction()

# CTest starts these first, so that no core is left waiting for one of them at the end.
function(fhc_start_early)
  set_tests_properties(${ARGN} PROPERTIES COST 1000)
endfunction()
