# fhc inside another project, by FetchContent or add_subdirectory. It gets a build of its own, so that no flag,
# target or cache entry passes either way, and the parent sees only what find_package(fhc) would give it.

include(ExternalProject)
include(${CMAKE_CURRENT_LIST_DIR}/AddModel.cmake)

set(arguments -DCMAKE_BUILD_TYPE=Release -DFHC_BUILD_TESTS=OFF --log-level=WARNING)
if(NOT CMAKE_CROSSCOMPILING)
  foreach(variable CMAKE_C_COMPILER CMAKE_CXX_COMPILER CMAKE_PREFIX_PATH MLIR_DIR)
    if(${variable})
      separate_arguments(rest UNIX_COMMAND "${${variable}_ARG1}") # the second word of CXX="ccache c++"
      set(value ${${variable}} ${rest})
      list(JOIN value "|" value)
      list(APPEND arguments -D${variable}=${value})
    endif()
  endforeach()
endif()
string(REPLACE " Multi-Config" "" generator ${CMAKE_GENERATOR})

set(folder ${CMAKE_CURRENT_BINARY_DIR}/build)
ExternalProject_Add(fhc_build
  SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}
  BINARY_DIR ${folder}
  CMAKE_GENERATOR ${generator}
  LIST_SEPARATOR |
  CMAKE_ARGS ${arguments} -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} ${FHC_CMAKE_ARGS}
  BUILD_COMMAND ${CMAKE_COMMAND} --build . --target fhc
  BUILD_ALWAYS ON
  BUILD_BYPRODUCTS ${folder}/bin/fhc
  INSTALL_COMMAND ""
  USES_TERMINAL_BUILD ON
  EXCLUDE_FROM_ALL ON)
add_custom_target(fhc_build_aarch64 COMMAND ${CMAKE_COMMAND} --build ${folder} --target fhc_aarch64
  USES_TERMINAL VERBATIM)
add_dependencies(fhc_build_aarch64 fhc_build)

add_executable(fhc::fhc IMPORTED GLOBAL)
set_target_properties(fhc::fhc PROPERTIES
  IMPORTED_LOCATION ${folder}/bin/fhc FHC_MODELS_DIR ${CMAKE_CURRENT_SOURCE_DIR}/models)
add_dependencies(fhc::fhc fhc_build)
