"""Further analyses of a finished store: blocked reductions over its scores, which recompute none."""

from physid_dask.engine.analyses.requests import check_analyses
from physid_dask.engine.analyses.updating import update_analyses

__all__ = ["check_analyses", "update_analyses"]
