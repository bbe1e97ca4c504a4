"""Iris codes, for anything that is a pattern about a centre."""
