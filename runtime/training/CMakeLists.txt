# Data, checkpoints and reports for the commands `train` and `predict`.
fhc_add_library(fh_training
  batches.cpp chart.cpp dataset.cpp forecast.cpp history.cpp identity.cpp launcher.cpp options.cpp ranks.cpp
  run_files.cpp run_state.cpp series.cpp series_data.cpp series_layout.cpp shared_step.cpp
  tensor_data.cpp text_data.cpp)
fhc_compile_in_groups(fh_training)
target_link_libraries(fh_training PUBLIC fh_session fh_text)

# `fhc build --mpi` compiles these, so that fhc itself needs no MPI.
foreach(file mpi_calls.c mpi_calls.h)
  configure_file(${file} ${FHC_RUNTIME_DIR}/${file} COPYONLY)
endforeach()
# This target only tells the linter and editors how.
find_path(FHC_MPI_INCLUDE mpi.h PATH_SUFFIXES openmpi mpi)
if(FHC_MPI_INCLUDE)
  add_library(fh_mpi_calls OBJECT EXCLUDE_FROM_ALL mpi_calls.c)
  target_compile_definitions(fh_mpi_calls PRIVATE _GNU_SOURCE)
  target_include_directories(fh_mpi_calls SYSTEM PRIVATE ${FHC_MPI_INCLUDE})
endif()
