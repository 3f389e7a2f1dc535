"""A network that finds its own questions, by a search over small hidden-state models.

Read in this order:

    network      The public class: takes steps, keeps the recent ones, and decides when to search.
    model        A hidden-state model as expected counts, and its priors.
    passes       Forward-backward over the steps. Nearly all the time is spent here.
    search       Proposes larger models, fits them, merges their states, and keeps the best.
    answering    Chooses the questions, turns the best model into a network, and runs it.
    revision     One search, with its tests for a change and for a misfit, which can be paused.
"""
