add_library(fh_dsl INTERFACE)
target_include_directories(fh_dsl INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
