"""Exact, lazy machinery that applies any `Rule`, paying only for the features that change.

`moves` turns rows into differences, `panel` holds the vectors in a form that absorbs an update in a
few scalars, and `driver` joins the two to a rule. `layout`, `store` and `learner` are the Python
around them.
"""
