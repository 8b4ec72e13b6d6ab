"""Estimates a policy's return from logged episodes, with no simulator."""
