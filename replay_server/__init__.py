"""The Reverb server that holds experience, weights and the description of a run."""
