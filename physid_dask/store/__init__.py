"""The zarr store: its layout, its lock, and how finished work is published. See storage/README.md."""
