"""Linear TD learners. Each algorithm has its own file, with its equations and its paper.

`base` is the interface that they share. Most of them are a `rule` that `lazy` applies. `lstd` and
`swift` do not fit that form, and build on `plain`.
"""
