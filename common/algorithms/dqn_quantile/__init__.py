"""DQN's `quantile` recipe, which is made to learn Atari games from little computing.

It predicts quantiles of the return (Dabney et al., 2018), which need no range of values. An update
takes each observation through one network only, since convolutions are nearly all of its cost.
"""
