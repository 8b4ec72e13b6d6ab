"""The writers, readers and loader that the flows are built from. They need TensorFlow."""
