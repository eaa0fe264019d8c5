# Calling a model from C++, without the commands.
fhc_add_library(fh_session packing.cpp pages.cpp seeding.cpp session.cpp sizes.cpp)
target_link_libraries(fh_session PUBLIC fh_core fh_io)
