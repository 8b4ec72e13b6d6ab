"""Being a process: children, signals, waits, logs, health, and loading TensorFlow."""
