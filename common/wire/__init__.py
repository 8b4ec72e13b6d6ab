"""What travels to and from the Reverb server, and connections that never block for ever."""
