"""What can be done with a run's results: score, film, export and draw them."""
