"""Bootstrapped DQN with random priors (Osband et al., 2016 and 2018): deep exploration.

Each member of an ensemble is a trained network plus a fixed random one, so members disagree where
there is no data. One member acts for a whole episode.
"""
