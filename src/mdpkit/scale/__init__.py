"""Models too big to write down, and too big for one machine."""
