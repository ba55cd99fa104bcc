"""Tables of transitions, logs and policies, from files and data frames."""
