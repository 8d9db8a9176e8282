# ./dev sanitize [CTEST-ARGUMENT...]
source "$(dirname "${BASH_SOURCE[0]}")/../lib/common.sh"

export UBSAN_OPTIONS=print_stacktrace=1:${UBSAN_OPTIONS:-}
# The CUDA driver maps memory into the range that ASan would otherwise guard.
export ASAN_OPTIONS=protect_shadow_gap=0:${ASAN_OPTIONS:-}
test_preset asan "$@"
