#!/usr/bin/env bash
# Builds models as libraries with the fhc in BUILD_DIR, and runs the programs of this folder on them.
set -euo pipefail

build_dir=$(realpath "${1:?usage: examples/embedding/run.sh BUILD_DIR}")
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../.."
fhc=$build_dir/bin/fhc
out=$build_dir/examples/embedding
mkdir -p "$out"
set -x

"$fhc" build models/mamba2.cpp --config models/mamba2-hft.toml --set training=false \
  --emit static --entry step --embed-weights -o "$out/libticker.a"
cc -std=c99 -Wall -Wextra -Werror -I"$out" examples/embedding/stream.c "$out/libticker.a" -o "$out/stream"
# The refused row leaves no trace in the forecasts.
printf '%s\n' "1 2 3 4 5 6 7" "7 6 5 4 3 2 1" | "$out/stream" | tee "$out/forecasts.txt"
printf '%s\n' "1 2 3 4 5 6 7" "nan 0 0 0 0 0 0" "7 6 5 4 3 2 1" | "$out/stream" | cmp - "$out/forecasts.txt"
(($(sort -u "$out/forecasts.txt" | wc -l) == 2))

"$fhc" build examples/learner.cpp --emit static -o "$out/liblearner.a"
c++ -std=c++20 -Wall -Wextra -Werror -I"$out" examples/embedding/online.cpp "$out/liblearner.a" -o "$out/online"
"$out/online" "$out/learner.fhw" "$out/learnt.safetensors"

"$fhc" build examples/classifier.cpp --emit shared -o "$out/libclassifier.so"
for python in python3 /usr/bin/python3; do
  if "$python" -c 'import numpy' 2>/dev/null; then
    exec "$python" examples/embedding/classify.py "$out/libclassifier.so" "$out/classifier.fhw"
  fi
done
echo "SKIPPED: classify.py needs NumPy" >&2
exit 77
