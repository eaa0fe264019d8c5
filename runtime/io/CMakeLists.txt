find_package(nlohmann_json 3.11 REQUIRED)
# Header-only, so that nothing that links fh_io needs toml++'s shared library.
find_path(FHC_TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

fhc_add_library(fh_io
  atomic_file.cpp checkpoint.cpp checkpoint_folder.cpp csv.cpp csv_numbers.cpp csv_times.cpp excerpt.cpp gguf.cpp
  gguf_names.cpp gguf_value.cpp hct.cpp hct_decode.cpp int8.cpp json.cpp mapped_file.cpp nearest.cpp reals.cpp
  safetensors.cpp settings.cpp settings_json.cpp settings_toml.cpp statistics.cpp tensor.cpp text_file.cpp)
# How other people's checkpoints name, tie and adapt their tensors.
target_sources(fh_io PRIVATE
  checkpoint_names.cpp derived_tensors.cpp peft_adapter.cpp peft_config.cpp tensor_rules.cpp)
# For the descriptions of quantized formats.
target_include_directories(fh_io PUBLIC ${PROJECT_SOURCE_DIR}/dsl)
target_include_directories(fh_io SYSTEM PRIVATE ${FHC_TOML_INCLUDE_DIR})
target_link_libraries(fh_io PUBLIC nlohmann_json::nlohmann_json PRIVATE fhc::lz4 fhc::xxhash fhc::zstd)
