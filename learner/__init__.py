"""The learner: samples, trains, and owns the counters and results of a run."""
