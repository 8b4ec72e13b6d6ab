"""Conservative Q-learning (Kumar et al., 2020): values of actions that were not logged are lowered.

It is CQL(H) with a fixed weight, on Q-learning for choices and on SAC for a Box.
"""
