"""TF-Agents' step types, for code that must not import TensorFlow."""

FIRST, MID, LAST = 0, 1, 2
