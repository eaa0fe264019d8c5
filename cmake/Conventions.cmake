# What every target of the project shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(FHC_CCACHE ccache)
if(FHC_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without this sloppiness ccache passes over every file that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${FHC_CCACHE})
endif()

add_library(fhc_conventions INTERFACE)
target_include_directories(fhc_conventions INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(fhc_conventions INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -ffunction-sections -fdata-sections
  # Messages of failed assertions name files relative to the checkout.
  -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=
  $<$<BOOL:${FHC_WERROR}>:-Werror>
  "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 sees an overlap in "text" + std::string, where there is none.
  target_compile_options(fhc_conventions INTERFACE -Wno-restrict)
endif()
cmake_path(IS_PREFIX PROJECT_SOURCE_DIR ${PROJECT_BINARY_DIR} builds_in_checkout)
if(NOT builds_in_checkout)
  target_compile_options(fhc_conventions INTERFACE -fmacro-prefix-map=${PROJECT_BINARY_DIR}/=)
endif()

function(fhc_add_library name)
  add_library(${name} STATIC ${ARGN})
  target_link_libraries(${name} PUBLIC fhc_conventions)
endfunction()

# Makes a unity build, for sources that spend most of their compile time in headers. Their private names must differ
# from file to file.
function(fhc_compile_in_groups target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
endfunction()

# Makes the header page_files.h, under generated/, which holds a folder's page.html, page.css and page.js.
function(fhc_embed_page folder)
  foreach(kind html css js)
    file(READ ${folder}/page.${kind} page_${kind})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/page.${kind})
  endforeach()
  file(RELATIVE_PATH place ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  configure_file(${folder}/page_files.h.in ${PROJECT_BINARY_DIR}/generated/${place}/page_files.h @ONLY)
endfunction()
