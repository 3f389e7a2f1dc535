"""The `full` model: nearest neighbours, ridge regression and a neural network, over `fast`."""
