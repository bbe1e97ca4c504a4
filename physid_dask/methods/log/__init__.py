"""Log ends."""
