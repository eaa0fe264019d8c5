# What `fhc build --emit static` and `shared` link with a model.
fhc_add_library(fh_library call.c context.c rounding.c save.c state.c text_support.c weights.c)
target_compile_definitions(fh_library PRIVATE _GNU_SOURCE)
set_source_files_properties(rounding.c PROPERTIES COMPILE_OPTIONS -fno-builtin)
target_link_libraries(fh_library PUBLIC fh_core)

# The public headers are also the patterns of the generated ones, so fhc holds them as strings.
foreach(header api.h api.hpp text.h)
  file(READ ${header} text)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/runtime/library/${header}.inc
       CONTENT "R\"pattern(@text@)pattern\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
endforeach()
