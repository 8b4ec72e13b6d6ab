"""The small things that every other folder uses: errors, limits, seeds and registered names."""
