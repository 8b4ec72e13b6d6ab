"""Writes the run's policies: `publisher` hands jobs to a `process`, which writes `saved_models`."""
