"""The information-seeking learner (Cassano and Sayed, arXiv 1909.06293): deep exploration.

Beside each action's value q it learns `bound`, the paper's l: how far q may still be wrong. Its
policy trades value against what it would learn, which has a closed form. A third network, rho,
is the mean TD error, so that noise in rewards does not pass for uncertainty.
"""
