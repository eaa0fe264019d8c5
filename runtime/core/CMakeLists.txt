find_package(Threads REQUIRED)

fhc_add_library(fh_core
  call.c check.c cpu_features.c cpu_limits.c device.c device_context.c device_exchange.c device_graph.c driver.c
  elements.c message.c packed.c pool.c team.c)
target_compile_definitions(fh_core PRIVATE _GNU_SOURCE)
target_link_libraries(fh_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
