add_subdirectory(ir)
add_subdirectory(reference)

function(add_compiler_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${name}/*.cpp)
  list(REMOVE_ITEM sources tools/fh_opt.cpp tools/fhc.cpp)
  list(FILTER sources EXCLUDE REGEX ^import/onnx/)
  fhc_add_mlir_library(fhc_${name} ${sources})
  target_link_libraries(fhc_${name} PUBLIC ${ARGN})
endfunction()

# The importer of ONNX needs no MLIR. It lies with the runtime, since a model that calls it is linked with it too.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS import/onnx/*.cpp)
fhc_add_library(fh_onnx_importer ${sources})
set_target_properties(fh_onnx_importer PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10
                                                  ARCHIVE_OUTPUT_DIRECTORY ${FHC_RUNTIME_DIR})
target_link_libraries(fh_onnx_importer PUBLIC fh_onnx)
target_compile_options(fh_onnx_importer PRIVATE -O1 -fno-inline)

add_compiler_folder(analysis)
add_compiler_folder(passes fhc_analysis fh_diagnostics)
add_compiler_folder(toolchain fh_support)
add_compiler_folder(hub fh_checkpoints)
add_compiler_folder(import fhc_codegen fhc_passes fhc_toolchain fh_data fh_onnx_importer fh_quantize fh_weights)
add_compiler_folder(driver fhc_import)
add_compiler_folder(tools fhc_driver fhc_hub fhc_reference)

find_package(CURL 7.62 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
target_link_libraries(fhc_hub PRIVATE CURL::libcurl OpenSSL::Crypto)

fhc_embed_page(tools/explain)

find_package(CLI11 REQUIRED)
add_executable(fhc tools/fhc.cpp)
target_link_libraries(fhc PRIVATE fhc_tools CLI11::CLI11)
target_compile_definitions(fhc PRIVATE FHC_VERSION="${PROJECT_VERSION}")
# fhc links every program that it builds with the runtime.
add_dependencies(fhc fhc_runtime)
add_custom_command(TARGET fhc POST_BUILD VERBATIM
  COMMAND ${CMAKE_COMMAND} -DFHC=$<TARGET_FILE:fhc> -DVERSION=${PROJECT_VERSION} -DPAGE=${PROJECT_BINARY_DIR}/fhc.1
          -P ${PROJECT_SOURCE_DIR}/cmake/package/ManualPage.cmake)

add_executable(fh-opt tools/fh_opt.cpp)
target_link_libraries(fh-opt PRIVATE fhc_driver)
