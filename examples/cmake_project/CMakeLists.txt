# A project of its own, with its own model. It uses an installed fhc, or fetches one:
#
#   cmake -B build [-DFHC_GIT_URL=URL] && cmake --build build && build/score 3 4 5 4 90
cmake_minimum_required(VERSION 3.25)
project(score LANGUAGES CXX)

if(FHC_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(fhc GIT_REPOSITORY ${FHC_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(fhc)
else()
  find_package(fhc 0.1 REQUIRED)
endif()

fhc_add_model(outliers SOURCE model.cpp CONFIG outliers.toml INCLUDE_DIRECTORIES include EMBED_WEIGHTS)

add_executable(score main.cpp)
target_compile_features(score PRIVATE cxx_std_20)
target_link_libraries(score PRIVATE outliers)
