"""Question networks, and the learners that answer them.

`TDNetwork` and `LeastSquaresTDNetwork` are given their questions. `discovery` finds its own.
"""
