"""Seeded generators for demos, tests and benchmarks."""
