"""The experiments of van Seijen, Mahmood, Pilarski and Sutton (2015).

"An Empirical Evaluation of True Online TD(λ)" compares the three methods named here.
"""

METHODS = ACCUMULATING, REPLACING, TRUE_ONLINE = ("accumulating", "replacing", "true-online")
RIVALS = ACCUMULATING, REPLACING
