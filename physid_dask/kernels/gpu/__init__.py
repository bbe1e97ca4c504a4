"""The kernels for CuPy arrays. Each runs on the current stream and returns without waiting for it."""
