"""The parts of `nexting network`."""
