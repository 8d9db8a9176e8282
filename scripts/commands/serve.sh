# ./dev serve [QUANTD-ARGUMENT...]
source "$(dirname "${BASH_SOURCE[0]}")/../lib/common.sh"

build_preset release quantd
exec "$BUILD/bin/quantd" "$@"
