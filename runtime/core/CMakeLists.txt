find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
fhc_add_library(fh_core ${sources})
target_compile_definitions(fh_core PRIVATE _GNU_SOURCE)
target_link_libraries(fh_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
