add_library(fh_dsl INTERFACE)
target_include_directories(fh_dsl INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})

# The DSL's functions as GCC compiles them; compiler/import/cpp/prebuilt_dsl.h says why.
find_program(FHC_GXX g++)
if(NOT FHC_GXX)
  return()
endif()
execute_process(COMMAND ${FHC_GXX} -dumpversion OUTPUT_VARIABLE version)
string(REGEX MATCH "^[0-9]+" version "${version}")
if(version LESS 12)
  return()
endif()
file(CONFIGURE OUTPUT version CONTENT "${version}\n")
file(GLOB_RECURSE headers CONFIGURE_DEPENDS fh/*.h)
set(stem ${FHC_RUNTIME_DIR}/libfh_dsl)
add_custom_command(OUTPUT ${stem}.a ${stem}.sources
  COMMAND ${FHC_GXX} -std=c++20 -O1 -w -fkeep-inline-functions -I${CMAKE_CURRENT_SOURCE_DIR}
          -fmacro-prefix-map=${CMAKE_CURRENT_SOURCE_DIR}/=<fhc>/ -x c++ -c ${CMAKE_CURRENT_SOURCE_DIR}/fh/fh.h -o dsl.o
  COMMAND ${CMAKE_AR} rcs ${stem}.a dsl.o
  COMMAND ${CMAKE_COMMAND} -E cat version ${headers} > ${stem}.sources
  DEPENDS ${headers} ${CMAKE_CURRENT_BINARY_DIR}/version
  VERBATIM)
add_custom_target(fh_dsl_archive DEPENDS ${stem}.a)
add_dependencies(fhc_runtime fh_dsl_archive)
