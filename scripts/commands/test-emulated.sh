# ./dev test-emulated [GTEST-FILTER]: runs the CPU kernels on processors that the host is not.
source "$(dirname "${BASH_SOURCE[0]}")/../lib/common.sh"
source "$ROOT/scripts/emulation/arm64.sh"
source "$ROOT/scripts/emulation/bochs.sh"

CPU_TEST=$BUILD/tests/bin/cpu_test
LOGS=$BUILD/emulation/logs
TIME_LIMIT_SECONDS=${QUANTD_EMULATION_SECONDS:-900}

# Most of the suite's time goes to these, and other tests reach the same instructions on smaller inputs.
TOO_SLOW_FOR_QEMU='*SweepsEvery*:*LastRowsOfEveryTile*'
TOO_SLOW_FOR_BOCHS=$TOO_SLOW_FOR_QEMU':*AwkwardShapes*:*VeryWideRows*:*DequantizesAndSumsErrors*:*ItsBatch*'
TOO_SLOW_FOR_BOCHS+=':*SweepsTypical*:*LongestRows*'

# expect_passed LOG NAME: the log shows a test passing whose name contains NAME.
expect_passed() {
  grep -q "^\[       OK \] .*$2" "$1" || die "no test${2:+ of $2} passed. See $1"
}

# run_logged LOG COMMAND...
run_logged() {
  local status=0
  "${@:2}" >"$1" 2>&1 || status=$?
  if ((status != 0)); then
    cat "$1"
    ((status != 124)) || die "the tests did not finish within $TIME_LIMIT_SECONDS seconds."
    die "the tests failed with status $status."
  fi
  grep -E '^\[ +(OK|PASSED) +\]' "$1" || true
}

# QEMU ends a program at the first instruction that the model lacks, which tests the run-time dispatch.
test_older_processor() {
  local model=$1 best_instruction_set=$2 log=$LOGS/$1.log
  say "the goldens on QEMU's $model, whose best is $best_instruction_set"
  run_logged "$log" timeout --foreground "$TIME_LIMIT_SECONDS" \
    qemu-x86_64 -cpu "$model" "$CPU_TEST" --gtest_color=no --gtest_filter='Cpu/*Goldens*'
  expect_passed "$log" "/$best_instruction_set"
}

# test_arm64 MODEL INSTRUCTION-SET FILTER
test_arm64() {
  local log=$LOGS/$1.log
  say "$3 on QEMU's $1"
  run_logged "$log" timeout --foreground "$TIME_LIMIT_SECONDS" \
    qemu-aarch64 -cpu "$1" -L "$ARM64_SYSROOT" "$(preset_folder arm64)/tests/bin/cpu_test" \
    --gtest_color=no --gtest_filter="$3-$TOO_SLOW_FOR_QEMU"
  expect_passed "$log" "/$2"
}

test_on_qemu() {
  test_older_processor Nehalem baseline
  test_older_processor Haswell avx2
  build_for_arm64 cpu_test
  # The Cortex-A72 is plain Armv8.0, so a later instruction used by mistake ends the program.
  test_arm64 cortex-a72 neon '*/neon:*Goldens*'
  test_arm64 neoverse-n1 neon_dot '*Goldens*/neon_dot:*Integer*/neon_dot:*Sweeps*/neon_dot:*LongestRows*/neon_dot'
}

test_avx512() {
  local log=$LOGS/avx512.log command=("$CPU_TEST" --gtest_color=no "--gtest_filter=$1")
  if host_has_avx512; then
    say "this processor has AVX-512, so $1 runs on it and Bochs is skipped"
    run_logged "$log" timeout --foreground "$TIME_LIMIT_SECONDS" "${command[@]}"
  else
    prepare_guest "${command[@]}"
    say "$1 on Bochs' Skylake-X"
    run_logged "$log" run_guest "$TIME_LIMIT_SECONDS"
  fi
  ! grep -q '^\[  SKIPPED \]' "$log" || die "tests were skipped. See $log"
  expect_passed "$log" ""
}

(($# <= 1)) || usage_error "Usage: ./dev test-emulated [GTEST-FILTER]"
[[ $(uname -m) == x86_64 ]] || die "test-emulated is for x86-64 builds, and this machine is $(uname -m)."

packages=("${QEMU_PACKAGES[@]}" "${ARM64_PACKAGES[@]}")
avx512_tests='*/avx512' # Its extensions run in ./dev test, on the processors that have them.
if ! host_has_avx512; then
  packages+=("${BOCHS_PACKAGES[@]}")
  avx512_tests+=-$TOO_SLOW_FOR_BOCHS
fi
install_packages "${packages[@]}"
build_preset release cpu_test
mkdir -p "$LOGS"
# Bochs takes minutes on one core, so it runs beside the rest, and its report waits in the pipe.
test_avx512 "${1:-$avx512_tests}" 2>&1 | {
  test_on_qemu </dev/null
  cat
}
