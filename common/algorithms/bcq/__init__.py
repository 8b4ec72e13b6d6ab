"""Batch-constrained Q-learning (Fujimoto et al., 2019): the best action that the log might hold.

Among choices, it weighs those that a clone finds likely enough. In a Box, an autoencoder
proposes them, and a third network moves each a little.
"""
