"""What the algorithms are built from, in TensorFlow: specs, networks, policies and optimisers."""
