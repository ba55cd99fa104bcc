"""The files of Cassandra's pomdp-solve: .pomdp, .mdp and .alpha."""
