"""Grid worlds and named problems."""
