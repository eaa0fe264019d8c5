# Calling a model from C++, without the commands.
set(session_sources built_settings.cpp compile_notice.cpp file_guard.cpp packing.cpp pages.cpp seeding.cpp
  session.cpp sizes.cpp tensor_file.cpp trace.cpp valid_indices.cpp)
fhc_add_library(fh_session ${session_sources})
target_link_libraries(fh_session PUBLIC fh_core fh_io PRIVATE fh_quantize)

find_package(CLI11 REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${session_sources} commands/main.cpp)
fhc_add_library(fh_host ${sources})
fhc_compile_in_groups(fh_host)
target_link_libraries(fh_host PUBLIC fh_session fh_text fh_training PRIVATE CLI11::CLI11)

# A generated program is its object file, which defines fh_compiled_model, linked with this.
fhc_add_library(fh_main commands/main.cpp)
target_link_libraries(fh_main PUBLIC fh_host)
