# Each folder is one archive, and uses only those before it.
add_subdirectory(core)
add_subdirectory(library)

find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
# It is used as headers only, so that no program needs toml++'s shared library.
find_path(FHC_TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
# So is Boost.Beast.
find_path(FHC_BOOST_INCLUDE_DIR boost/beast/http/parser.hpp REQUIRED)
find_path(FHC_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

function(add_runtime_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${name}/*.cpp)
  list(REMOVE_ITEM sources cli/main.cpp)
  fhc_add_library(fh_${name} ${sources})
  fhc_compile_in_groups(fh_${name})
  target_link_libraries(fh_${name} ${ARGN})
endfunction()

add_runtime_folder(support PUBLIC fh_core nlohmann_json::nlohmann_json)
add_runtime_folder(settings PUBLIC fh_support)
add_runtime_folder(session PUBLIC fh_support)
add_runtime_folder(onnx PUBLIC fh_support PRIVATE fhc::xxhash)
add_runtime_folder(checkpoints PUBLIC fh_onnx fh_settings fh_session PRIVATE fhc::lz4 fhc::xxhash fhc::zstd)
add_runtime_folder(diagnostics PUBLIC fh_checkpoints)
add_runtime_folder(text PUBLIC fh_checkpoints PRIVATE fhc::pcre2 fhc::utf8proc)
add_runtime_folder(quantize PUBLIC fh_checkpoints PRIVATE fh_text)
add_runtime_folder(weights PUBLIC fh_checkpoints PRIVATE fh_quantize)
add_runtime_folder(pictures PUBLIC fh_session PRIVATE fhc::jpeg fhc::png fhc::zlib)
add_runtime_folder(data PUBLIC fh_pictures fh_text)
add_runtime_folder(generate PUBLIC fh_text)
add_runtime_folder(encode PUBLIC fh_text)
add_runtime_folder(speech PUBLIC fh_generate PRIVATE ${CMAKE_DL_LIBS})
add_runtime_folder(train PUBLIC fh_data fh_weights)
add_runtime_folder(serve PUBLIC fh_encode fh_generate)
add_runtime_folder(cli PUBLIC fh_diagnostics fh_serve fh_speech fh_train PRIVATE CLI11::CLI11)

# The DSL has the descriptions of quantized formats.
target_include_directories(fh_support PUBLIC ${PROJECT_SOURCE_DIR}/dsl)
target_include_directories(fh_settings SYSTEM PRIVATE ${FHC_TOML_INCLUDE_DIR})
target_include_directories(fh_support SYSTEM PRIVATE ${FHC_BOOST_INCLUDE_DIR})
target_include_directories(fh_onnx SYSTEM PRIVATE ${FHC_PROTOZERO_INCLUDE_DIR})
target_include_directories(fh_serve SYSTEM PRIVATE ${FHC_BOOST_INCLUDE_DIR})
fhc_embed_page(serve)
target_include_directories(fh_serve PRIVATE ${PROJECT_BINARY_DIR}/generated)
# A seed should give the same tokens on every machine.
target_compile_options(fh_text PRIVATE -ffp-contract=off)
# A format rounds each step of its formula, and a file's bytes should not depend on the machine.
target_compile_options(fh_quantize PRIVATE -ffp-contract=off -fno-trapping-math)
# The linker takes or leaves an object whole, so each optional part needs one of its own.
file(GLOB parts CONFIGURE_DEPENDS cli/*_part.cpp)
set_source_files_properties(${parts} generate/text_library.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# A generated program is its object files, which define fh_compiled_model, linked with this.
fhc_add_library(fh_main cli/main.cpp)
target_link_libraries(fh_main PUBLIC fh_cli)

# `fhc build --mpi` compiles these, so that fhc itself needs no MPI.
foreach(file mpi_calls.c mpi_calls.h)
  configure_file(train/${file} ${FHC_RUNTIME_DIR}/${file} COPYONLY)
endforeach()
# This target only tells the linter and editors how.
find_path(FHC_MPI_INCLUDE mpi.h PATH_SUFFIXES openmpi mpi)
if(FHC_MPI_INCLUDE)
  add_library(fh_mpi_calls OBJECT EXCLUDE_FROM_ALL train/mpi_calls.c)
  target_compile_definitions(fh_mpi_calls PRIVATE _GNU_SOURCE)
  target_include_directories(fh_mpi_calls SYSTEM PRIVATE ${FHC_MPI_INCLUDE})
endif()
