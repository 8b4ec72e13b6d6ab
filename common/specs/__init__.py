"""Steps, rows of experience and actions as NumPy arrays, for code without TensorFlow."""
