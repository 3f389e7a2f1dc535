"""Parameter sweeps: grids of settings, and the executors that run them."""
