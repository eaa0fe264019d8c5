find_package(nlohmann_json 3.11 REQUIRED)
# Header-only, so that nothing that links fh_io needs toml++'s shared library.
find_path(FHC_TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
fhc_add_library(fh_io ${sources})
# For the descriptions of quantized formats.
target_include_directories(fh_io PUBLIC ${PROJECT_SOURCE_DIR}/dsl)
target_include_directories(fh_io SYSTEM PRIVATE ${FHC_TOML_INCLUDE_DIR})
target_link_libraries(fh_io PUBLIC fh_core nlohmann_json::nlohmann_json PRIVATE fhc::lz4 fhc::xxhash fhc::zstd)
