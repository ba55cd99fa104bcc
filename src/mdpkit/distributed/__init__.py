"""One model on several MPI ranks, and checkpoints."""
