set(generated_dir ${PROJECT_BINARY_DIR}/generated/compiler/ir)
file(MAKE_DIRECTORY ${generated_dir})
find_program(FHC_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE include_flags)

foreach(part dialect-decls dialect-defs enum-decls enum-defs typedef-decls typedef-defs attrdef-decls attrdef-defs
             op-interface-decls op-interface-defs op-decls op-defs)
  # TableGen writes only those interfaces that its main file defines.
  set(source ops.td)
  if(part MATCHES interface)
    set(source interfaces.td)
  endif()
  add_custom_command(
    OUTPUT ${generated_dir}/${part}.inc
    COMMAND ${FHC_TBLGEN} -gen-${part} -dialect=fh -typedefs-dialect=fh -attrdefs-dialect=fh ${include_flags}
            -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${generated_dir}/${part}.inc
    DEPENDS dialect.td interfaces.td ops.td)
  list(APPEND generated ${generated_dir}/${part}.inc)
endforeach()
add_custom_target(fhc_generated DEPENDS ${generated})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
fhc_add_mlir_library(fhc_ir ${sources})
add_dependencies(fhc_ir fhc_generated)
