#!/bin/sh
# Usage: scheduler.sh [OPTION of `dask scheduler`]...
# Listens over TLS on LISTEN (127.0.0.1), port 8786. CERTIFICATES is the folder of make-certificates.sh.
set -eu
certificates=${CERTIFICATES:-$(dirname "$0")/certificates}
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES='[]'
# A job finds out for itself which task killed a worker.
export DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES=0
exec dask scheduler --protocol tls --host "${LISTEN:-127.0.0.1}" --port 8786 \
    --no-dashboard --dashboard-address 127.0.0.1:0 \
    --tls-ca-file "$certificates/ca.pem" --tls-cert "$certificates/cert.pem" --tls-key "$certificates/key.pem" \
    "$@"
