fhc_add_mlir_library(fhc_passes
  derive_checks.cpp specialise.cpp simplify.cpp narrow.cpp pack_weights.cpp
  fuse.cpp fusion_epilogues.cpp fusion_producers.cpp plan_memory.cpp merge_kernels.cpp)
