#!/usr/bin/env bash
# Compiles each example with the fhc in BUILD_DIR and runs it. The forecaster trains on a generated series.
set -euo pipefail

build_dir=$(realpath "${1:?usage: examples/run.sh BUILD_DIR}")
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."
out=$build_dir/examples
mkdir -p "$out"

show() {
  echo "+ $*" >&2
  "$@"
}

for example in classifier moving_average; do
  show "$build_dir/bin/fhc" build "examples/$example.cpp" -o "$out/$example"
  show "$out/$example" bench --repeat 100
done

show "$build_dir/bin/fhc" build examples/own_format.cpp --quantize normal3 -o "$out/own_format"
show "$out/own_format" bench --repeat 100

examples/load.sh >"$out/load.csv"
show "$build_dir/bin/fhc" build examples/linear_forecast.cpp --config examples/linear-demo.toml -o "$out/forecast"
show "$out/forecast" train --data "$out/load.csv" --out "$out/load.safetensors" --overwrite | tee "$out/load.txt"

# The loss starts near 0.45, and the noise alone costs 0.05.
if ! LC_ALL=C awk '/^test loss:/ { learnt = $3 < 0.1 } END { exit !learnt }' "$out/load.txt"; then
  echo "the forecaster did not learn the series" >&2
  exit 1
fi
ls "$out/load.loss.svg" "$out/load.forecast.svg"
