# Op cases and what the reference evaluator makes of them.
fhc_add_mlir_library(fhc_test_reference differences.cpp expected.cpp op_case.cpp)
target_link_libraries(fhc_test_reference PUBLIC fhc_passes fhc_reference)

# Compiling a case, and running it in this process or under qemu.
fhc_add_mlir_library(fhc_test_jit arena_zones.cpp foreign.cpp guarded.cpp guarded_session.cpp jit.cpp qemu.cpp runs.cpp)
target_link_libraries(fhc_test_jit PUBLIC fhc_test_reference fhc_tools INTERFACE $<LINK_ONLY:fhc_test_support>)
