"""Manifests and readers."""
