fhc_add_library(fh_text_test_support support.cpp)
target_link_libraries(fh_text_test_support PUBLIC fh_text fhc_test_support PRIVATE fh_io)

fhc_add_test(text_test
  SOURCES chat_template_test.cpp codec_test.cpp gguf_test.cpp sampler_test.cpp side_files_test.cpp
    tokenizer_test.cpp
  LIBRARIES fh_text_test_support fh_io)
fhc_add_test(text_smollm2_test SOURCES smollm2_test.cpp LIBRARIES fh_text_test_support)
fhc_add_test(text_vocabularies_test SOURCES vocabularies_test.cpp LIBRARIES fh_text_test_support)
