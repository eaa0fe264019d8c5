# MLIR 22 and LLVM 22, as shared libraries.

find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)

add_library(fhc_mlir INTERFACE)
target_include_directories(fhc_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS}
                                                     ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(fhc_mlir INTERFACE MLIR LLVM fh_dsl)
# LLVM allocates so much that a quicker allocator shortens a model's build by a tenth. The sanitizers need their own.
find_library(FHC_MIMALLOC mimalloc)
if(FHC_MIMALLOC AND NOT FHC_SANITIZE)
  # The C++ library comes first, since mimalloc's own `new` aborts without calling the handler for a lack of memory.
  target_link_libraries(fhc_mlir INTERFACE -lstdc++ ${FHC_MIMALLOC})
endif()
# Once optimised, the compiler spends its time in LLVM, so a higher level would only slow its own build.
# Assertions stay on, since a failed one is better than wrong code.
target_compile_options(fhc_mlir INTERFACE $<IF:$<CONFIG:Debug,None>,-O0,-O1> -UNDEBUG)

# A library whose sources include MLIR. All of them share one precompiled header.
function(fhc_add_mlir_library name)
  fhc_add_library(${name} ${ARGN})
  fhc_compile_in_groups(${name})
  target_link_libraries(${name} PUBLIC fhc_mlir)
  if(name STREQUAL "fhc_ir")
    target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/compiler/ir/precompiled.h)
  else()
    target_link_libraries(${name} PUBLIC fhc_ir)
    target_precompile_headers(${name} REUSE_FROM fhc_ir)
  endif()
endfunction()
