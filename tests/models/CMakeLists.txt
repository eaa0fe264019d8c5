find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

foreach(helper batcher caller)
  add_executable(${helper} ${helper}.cpp)
  target_link_libraries(${helper} PRIVATE fh_generate fh_weights ${CMAKE_DL_LIBS})
  set_target_properties(${helper} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endforeach()

# fhc with a fault in its back end. It lies two levels down, as fhc does, and so finds the runtime.
set(compile_symbol _ZN3fhc7compileEN4mlir8ModuleOpERKNS_6TargetEN4llvm9StringRefERNS5_11LLVMContextE)
fhc_add_mlir_library(fhc_miscompile miscompile.cpp)
target_compile_options(fhc_miscompile PRIVATE -DFHC_COMPILE_SYMBOL="${compile_symbol}")
add_executable(miscompiling_fhc $<TARGET_OBJECTS:fhc> $<TARGET_OBJECTS:fhc_miscompile>)
target_link_libraries(miscompiling_fhc PRIVATE fhc_tools -Wl,--wrap=${compile_symbol})
set_target_properties(miscompiling_fhc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

function(add_model_test name script)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 ENVIRONMENT
    "FHC=$<TARGET_FILE:fhc>;FHC_CALLER=$<TARGET_FILE:caller>;FHC_ASSEMBLER=${CMAKE_C_COMPILER};CXX=${FHC_TEST_CXX}")
endfunction()

file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.py)
foreach(script ${scripts})
  cmake_path(GET script STEM name)
  add_model_test(models_${name} ${script})
endforeach()
# lld takes a symbol that several archives define from the first of them, and so brings in more than it must.
set_property(TEST models_parts_test APPEND PROPERTY ENVIRONMENT CXX=c++)
fhc_start_early(models_provenance_test models_smollm2_test models_training_test models_processors_test)
