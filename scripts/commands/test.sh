# ./dev test [CTEST-ARGUMENT...]
source "$(dirname "${BASH_SOURCE[0]}")/../lib/common.sh"

test_preset release "$@"
