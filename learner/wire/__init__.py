"""The learner's connections to the servers."""
