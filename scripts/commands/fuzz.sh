# ./dev fuzz [SECONDS [TARGET...]]
source "$(dirname "${BASH_SOURCE[0]}")/../lib/common.sh"

seconds=${1:-600}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || usage_error "'$seconds' is not a number of seconds."

install_packages "${FUZZ_PACKAGES[@]}"
QUANTD_CUDA=OFF QUANTD_WERROR=OFF build_preset fuzz quantd_fuzz
folder=$(preset_folder fuzz)
export UBSAN_OPTIONS=print_stacktrace=1:${UBSAN_OPTIONS:-}

mapfile -t known < <("$folder/bin/quantd_fuzz")
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=("${known[@]}")
for target in "${targets[@]}"; do
  [[ " ${known[*]} " == *" $target "* ]] || usage_error "there is no target '$target'. Choose from: ${known[*]}."
done

# fuzz_one TARGET. Its corpus is kept, so each run goes on from the last. Leaks are looked for in a short replay of it:
# in a long run gRPC's thread ids wrap around, and LeakSanitizer then loses live threads and calls their memory leaked.
fuzz_one() {
  local log=$folder/$1.log
  local fuzzer=(env "QUANTD_FUZZ_TARGET=$1" "$folder/bin/quantd_fuzz" "$folder/corpus/$1" -max_len=8192 -timeout=20
    -rss_limit_mb=2048 -malloc_limit_mb=512 "-artifact_prefix=$folder/findings/$1-")
  mkdir -p "$folder/corpus/$1" "$folder/findings"
  if ASAN_OPTIONS=detect_leaks=0:${ASAN_OPTIONS:-} "${fuzzer[@]}" -detect_leaks=0 -max_total_time="$seconds" \
    -dict="$ROOT/tests/fuzz/words.dict" &>"$log" && "${fuzzer[@]}" -runs=0 &>>"$log"; then
    printf '%-12s %s\n' "$1" "$(sed -nE 's/^#([0-9]+)\s+DONE +cov: ([0-9]+).*/\1 inputs, \2 edges, no fault/p;T;q' "$log")"
  else
    printf '%-12s FAULT: see %s\n' "$1" "$log"
    return 1
  fi
}

export ROOT folder seconds
export -f fuzz_one
printf '%s\n' "${targets[@]}" | xargs --max-args 1 --max-procs "$(parallel_jobs)" bash -c 'fuzz_one "$@"' - ||
  die "the inputs that failed are in ${folder#"$ROOT"/}/findings. Once one is fixed, keep it in tests/fuzz/findings."
