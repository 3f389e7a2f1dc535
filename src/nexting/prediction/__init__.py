"""Predicting named signals at named horizons, and scoring the predictions."""
