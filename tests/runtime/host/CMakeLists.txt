fhc_add_library(fhc_toy_models toy_models.cpp)

fhc_add_test(session_test SOURCES seeding_test.cpp session_test.cpp LIBRARIES fh_session fhc_toy_models)
