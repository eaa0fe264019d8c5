file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
fhc_add_mlir_library(fhc_codegen ${sources})
target_link_libraries(fhc_codegen PUBLIC fhc_analysis)
