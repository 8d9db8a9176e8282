# ./dev build [TARGET...]
source "$(dirname "${BASH_SOURCE[0]}")/../lib/common.sh"

build_preset release "$@"
