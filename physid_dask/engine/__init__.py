"""Planning a job and running its stages as Dask tasks. See docs/architecture.md."""
