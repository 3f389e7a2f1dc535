"""How sure a prediction is: its interval, and the chance of passing a limit. For any model.

    intervals.py:  labels → scale of the error → quantiles of the scaled error
    chances.py:    labels → expected peak → scale of its error → logistic regression

Each of those two files has one kernel. The other files are the steps that it takes on each row.
A step's state is one record, whose size depends on neither the horizon nor the length of the log.
"""
