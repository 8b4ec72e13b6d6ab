"""Keeps a run's folder on an object store."""
