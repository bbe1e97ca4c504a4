"""The functions that `physid_dask` exports."""
