# find_package(fhc): the compiler as the target fhc::fhc, and the function fhc_add_model.

if(CMAKE_VERSION VERSION_LESS 3.25)
  set(fhc_FOUND FALSE)
  set(fhc_NOT_FOUND_MESSAGE "fhc needs CMake 3.25 or later")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/AddModel.cmake")

if(NOT TARGET fhc::fhc)
  # Links are resolved first, because /lib may be a link to /usr/lib.
  get_filename_component(_fhc_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_fhc_prefix "${_fhc_prefix}/../../.." ABSOLUTE)
  add_executable(fhc::fhc IMPORTED GLOBAL)
  set_target_properties(fhc::fhc PROPERTIES
    IMPORTED_LOCATION "${_fhc_prefix}/bin/fhc" FHC_MODELS_DIR "${_fhc_prefix}/share/fhc/models")
  unset(_fhc_prefix)
endif()
