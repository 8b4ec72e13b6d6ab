"""Categorical DQN (Bellemare et al., 2017): Q-learning on the distribution of returns.

The loss is written here because TF-Agents' ignores sample weights and gives no priorities.
"""
