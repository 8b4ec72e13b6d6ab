"""What `chorus check` finds in an environment, and `chorus status` on a server."""
