"""The default learner: least squares and tiles, under a guard. See docs/default.md."""
