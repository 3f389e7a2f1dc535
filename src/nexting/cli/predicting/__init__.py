"""The parts of `nexting predict`: its settings, its two loops, and what they write."""
