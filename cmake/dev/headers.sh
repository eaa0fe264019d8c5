#!/usr/bin/env bash
# Builds the libraries whose headers the examples and the tests include, so that the linter can read those programs.
set -euo pipefail

fhc=${1:?usage: cmake/dev/headers.sh FHC FOLDER}
folder=$2
export CXX="ccache g++"
mkdir -p "$folder"

library() { "$fhc" build "${@:2}" --emit static -o "$folder/$1"; }

library one tests/models/embedding/subject.cpp
library two tests/models/embedding/subject.cpp --set training=true
library tiny models/llama.cpp --config models/llama-tiny.toml --set training=false --entry next --text
library parrot tests/models/parrot.cpp --text
library affine tests/install/probe/model.cpp -I tests/install/probe/include --set offset=0 --set shift=0
library outliers examples/cmake_project/model.cpp -I examples/cmake_project/include \
  --config examples/cmake_project/outliers.toml --embed-weights
library ticker models/mamba2.cpp --config models/mamba2-hft.toml --set training=false --entry step --embed-weights
library learner examples/learner.cpp
library net examples/net.onnx --dim batch=8 --embed-weights
