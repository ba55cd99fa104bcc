"""The verbs, which pass each kind of problem to its package."""
