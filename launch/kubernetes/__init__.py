"""A run on Kubernetes, as data. `make manifests` writes base/ and overlays/ from it."""
