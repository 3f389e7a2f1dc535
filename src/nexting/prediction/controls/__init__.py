"""What the targets would do under a plan. Only a predictor that has controls imports this."""
