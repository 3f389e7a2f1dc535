"""The kinds of thing to predict, one in each file.

A kind is a subclass of `Prediction`. It gives its output names, its realised value, the simple
rules that it is compared with, and its loss. To add a kind, write such a file, and add one line to
`Settings.asked`.
"""
