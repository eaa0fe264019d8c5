set(arithmetic array.cpp scalar.cpp movement.cpp sums.cpp blocks.cpp comparison.cpp)
fhc_add_mlir_library(fhc_reference evaluate.cpp ${arithmetic})
# These hold the evaluator's loops, and include nothing of MLIR.
set_source_files_properties(${arithmetic} PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=off"
                                                     SKIP_PRECOMPILE_HEADERS ON)
