fhc_add_test(training_test SOURCES data_test.cpp resume_test.cpp series_test.cpp toy_trainee.cpp
             LIBRARIES fhc_toy_program)
