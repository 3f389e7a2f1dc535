"""The lazy form: any `Rule`, at a cost that follows the active features and not the weights.

A plain TD(λ) step touches every entry of the trace e and of the weights w. Here they are stored as

    e = g·ê + E·x
    w =   ŵ + S·ê + U·x
    h = s·ĥ + S·ê + U·x     (a rule's auxiliary weights, with an S and a U of their own)

where x is the current row of features, ê, ŵ and ĥ are vectors, and g, E, s, S and U are scalars.
Every update that a rule can ask for then changes only scalars:

    e ← k·e + a·x       is    g ← k·g,      E ← k·E + a
    w ← w + b·e + c·x   is    S ← S + b·g,  U ← U + b·E + c

This is algebra, not an approximation. The vectors are written on two occasions only:

- **When x changes,** the terms in x are *flushed* into them, at the features of x.
- **When g gets small,** so that ê would lose precision, g and S are *folded* into them. That visits
  the *live* features only: those whose ê is not 0.

A bank of predictions is cut into *panels* of up to 128. Each prediction is one *column* of its
panel. A learner with a *single* prediction has kernels of its own, without the loops over columns.

The modules, in the order to read them:

    row_pairs    What a step needs to know about x and x′. All panels share it.
    panel        The arrays and scalars of one panel, their products with a row, and the fold.
    transition   One step of one panel. This is the algorithm.
    kernels      The loops over rows and panels.
    store        The arrays in Python: their layout, and what a checkpoint holds.
    learner      The Python class.
"""
