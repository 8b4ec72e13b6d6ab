"""Soft Q-learning, as an example of an algorithm's folder. Copy it to common/algorithms/."""
