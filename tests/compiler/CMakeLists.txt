find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(FHC_LIT NAMES lit lit.py HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

add_test(NAME compiler_lit_test
  COMMAND Python3::Interpreter -B ${FHC_LIT} --verbose ${CMAKE_CURRENT_SOURCE_DIR}
          -Dbin=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} -Dllvm=${LLVM_TOOLS_BINARY_DIR} -Dwork=${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME examples_test COMMAND ${PROJECT_SOURCE_DIR}/examples/run.sh ${PROJECT_BINARY_DIR})
