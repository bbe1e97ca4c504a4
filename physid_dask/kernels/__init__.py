"""The tuned inner loops. Each takes NumPy arrays, or CuPy arrays to run on a GPU."""
