"""The first form of soft actor-critic (Haarnoja et al., 2018), which also learns state values."""
