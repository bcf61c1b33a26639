#!/bin/sh
set -e
# numba refuses a cache that it cannot write to, so the image's compiled kernels are copied out.
if ! mkdir -p "$NUMBA_CACHE_DIR"; then
    echo "lipwise: needs a writable /tmp; add --tmpfs /tmp" >&2
    exit 1
fi
cp -R /opt/lipwise/kernels/. "$NUMBA_CACHE_DIR"
exec lipwise "$@"
