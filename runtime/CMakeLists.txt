add_subdirectory(core)
add_subdirectory(io)
add_subdirectory(text)
add_subdirectory(host)
