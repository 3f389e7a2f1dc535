"""Scoring a run as it goes by, in bounded memory. `Scoreboard` is the entry point."""
