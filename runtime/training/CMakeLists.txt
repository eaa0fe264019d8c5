# Data, checkpoints and reports for the commands `train` and `predict`.
fhc_add_library(fh_training
  batches.cpp chart.cpp dataset.cpp forecast.cpp history.cpp options.cpp ranks.cpp run_state.cpp series.cpp
  series_data.cpp series_layout.cpp shared_step.cpp tensor_data.cpp text_data.cpp)
target_link_libraries(fh_training PUBLIC fh_session fh_text)

# `fhc build --mpi` compiles these, so that fhc itself needs no MPI.
foreach(file mpi_calls.c mpi_calls.h)
  configure_file(${file} ${FHC_RUNTIME_DIR}/${file} COPYONLY)
endforeach()
