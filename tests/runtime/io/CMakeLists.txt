fhc_add_test(io_test SOURCES checkpoint_test.cpp csv_test.cpp files_test.cpp gguf_test.cpp
             safetensors_test.cpp settings_test.cpp statistics_test.cpp LIBRARIES fh_io)
fhc_add_test(io_real_files_test SOURCES real_files_test.cpp LIBRARIES fh_io)
