"""Exact, lazy machinery that applies any `Rule`, paying only for the features that change.

`moves` turns rows into differences. `panel` holds the vectors in a form that absorbs an update in a
few scalars, and `folding` keeps that form precise. `transition` joins them to a rule, and `driver`
takes it through a stream. `layout`, `store` and `learner` are the Python around them.
"""
