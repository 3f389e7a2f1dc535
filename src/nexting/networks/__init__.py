"""Question networks and their learners."""
