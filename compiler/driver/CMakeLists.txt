find_package(CLI11 REQUIRED)

fhc_add_mlir_library(fhc_pipeline pipeline.cpp)
target_link_libraries(fhc_pipeline PUBLIC fhc_passes fhc_codegen)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources fh_opt.cpp fhc.cpp pipeline.cpp)
fhc_add_mlir_library(fhc_driver ${sources})
target_link_libraries(fhc_driver PUBLIC fhc_pipeline fhc_reference fh_quantize fh_session)

foreach(kind html css js)
  file(READ explain/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS explain/page.${kind})
endforeach()
configure_file(explain/page_files.h.in ${PROJECT_BINARY_DIR}/generated/compiler/driver/explain/page_files.h @ONLY)

add_executable(fhc fhc.cpp)
target_link_libraries(fhc PRIVATE fhc_driver CLI11::CLI11)
target_compile_definitions(fhc PRIVATE FHC_VERSION="${PROJECT_VERSION}")
# fhc links every program that it builds with the runtime.
add_dependencies(fhc fhc_runtime)

add_executable(fh-opt fh_opt.cpp)
target_link_libraries(fh-opt PRIVATE fhc_pipeline)
