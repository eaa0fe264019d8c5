find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

add_executable(stepper stepper.cpp)
target_link_libraries(stepper PRIVATE fh_session ${CMAKE_DL_LIBS})
set_target_properties(stepper PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

foreach(name smollm2 logits settings errors kernels processors)
  add_test(NAME llama_${name}_test COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set_tests_properties(llama_${name}_test PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 ENVIRONMENT
    "FHC=$<TARGET_FILE:fhc>;FHC_STEPPER=$<TARGET_FILE:stepper>;FHC_ASSEMBLER=${CMAKE_C_COMPILER}")
endforeach()
