#!/bin/sh
# Usage: worker.sh [OPTION of `dask worker`]...
# Starts a worker for each core, which joins SCHEDULER (tls://127.0.0.1:8786) and listens over TLS on
# LISTEN (127.0.0.1). CERTIFICATES is the folder of make-certificates.sh.
set -eu
certificates=${CERTIFICATES:-$(dirname "$0")/certificates}
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'
export DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False
# Dask's default hands every freed block back to the system, and pays for it in page faults.
export MALLOC_TRIM_THRESHOLD_=134217728 MALLOC_MMAP_THRESHOLD_=33554432
# Without a memory limit Dask never pauses a worker, which would hang a job that holds no results.
exec dask worker "${SCHEDULER:-tls://127.0.0.1:8786}" --protocol tls --host "${LISTEN:-127.0.0.1}" \
    --nworkers "$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)" --nthreads 1 --memory-limit 0 \
    --no-dashboard --dashboard-address 127.0.0.1:0 \
    --tls-ca-file "$certificates/ca.pem" --tls-cert "$certificates/cert.pem" --tls-key "$certificates/key.pem" \
    "$@"
