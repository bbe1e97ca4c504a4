"""Batch evaluation, on Dask, of recognising things by their own surface."""
