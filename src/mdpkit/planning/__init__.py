"""Planning with a known model: the Bellman backup, solvers and their bounds."""
