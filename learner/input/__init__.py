"""Turns sampled items into what an agent trains on, inside the compiled call."""
