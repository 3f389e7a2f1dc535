"""Linear TD learners, one update rule a file."""
