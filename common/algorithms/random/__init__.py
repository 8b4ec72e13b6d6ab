"""Uniformly random actions: a baseline score, and a check of the plumbing."""
