"""One file for each command of `chorus`: its flags, and the parts that it runs."""
