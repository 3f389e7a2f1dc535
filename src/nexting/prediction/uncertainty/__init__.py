"""How sure a prediction is: its interval, and the chance of passing a limit. For any model.

intervals:  labels → scale of the error → quantiles of the scaled error
chances:    labels → expected peak → scale of its error → logistic regression
"""
