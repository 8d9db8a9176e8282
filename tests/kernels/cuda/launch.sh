#!/usr/bin/env bash
# Runs a GPU test program: directly, or after the words of QUANTD_GPU_LAUNCHER (a simulator, compute-sanitizer).
set -euo pipefail

# Listing the tests needs no GPU, and a launcher's own output would garble the list.
for argument; do
  [[ $argument != --gtest_list_tests ]] || exec "$@"
done

# The NVIDIA driver maps memory where AddressSanitizer would otherwise keep a guard.
export ASAN_OPTIONS=protect_shadow_gap=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}

read -ra launcher <<<"${QUANTD_GPU_LAUNCHER-}"
exec "${launcher[@]}" "$@"
