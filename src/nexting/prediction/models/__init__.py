"""The models that `learner=` can name."""
