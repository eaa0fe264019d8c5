# The build tree is laid out like an installation, and fhc finds the rest from its own path:
#
#   bin/fhc
#   include/fh/         the DSL
#   lib/fhc/TRIPLE/     the runtime's archives for one processor, and those of the libraries that it uses
#   share/fhc/models/

if(NOT FHC_RUNTIME_DIR)
  set(FHC_RUNTIME_DIR ${PROJECT_BINARY_DIR}/lib/fhc/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

file(MAKE_DIRECTORY ${FHC_RUNTIME_DIR} ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/share/fhc)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/dsl/fh ${PROJECT_BINARY_DIR}/include/fh SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/models ${PROJECT_BINARY_DIR}/share/fhc/models SYMBOLIC)

# Puts every archive of a folder and its subfolders where fhc looks for it, and has `fhc_runtime` build it.
function(fhc_gather_runtime folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL STATIC_LIBRARY)
      set_target_properties(${target} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${FHC_RUNTIME_DIR})
      add_dependencies(fhc_runtime ${target})
    endif()
  endforeach()
  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    fhc_gather_runtime(${subfolder})
  endforeach()
endfunction()

add_custom_target(fhc_runtime)
