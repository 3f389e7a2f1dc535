"""Worlds whose answers are known exactly."""
