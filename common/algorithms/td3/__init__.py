"""Twin delayed DDPG (Fujimoto et al., 2018): two critics, smoothed targets and a slower actor."""
