add_library(fh_dsl INTERFACE)
target_include_directories(fh_dsl INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/fh ${PROJECT_BINARY_DIR}/include/fh SYMBOLIC)
