"""Path consistency learning (Nachum et al., 2017): one error trains the policy and the values."""
