"""What the learner measures and hears from the actors, and the rows that it writes of that."""
