#!/usr/bin/env bash
# Compiles each example with the fhc in BUILD_DIR, and runs it on seeded inputs.
set -euo pipefail

build_dir=$(realpath "${1:?usage: examples/run.sh BUILD_DIR}")
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."
mkdir -p "$build_dir/examples"
for source in examples/*.cpp; do
  program=$build_dir/examples/$(basename "$source" .cpp)
  echo "+ fhc build $source -o $program" >&2
  "$build_dir/bin/fhc" build "$source" -o "$program"
  echo "+ $program bench" >&2
  "$program" bench --repeat 100
done
