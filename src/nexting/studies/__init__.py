"""Parameter sweeps, and the papers' experiments."""
