"""A network that finds its own questions, by a search over small hidden-state models.

Read in this order:

    network      The public class: takes steps, and decides when to search.
    buffer       The recent steps that a search learns from.
    model        A hidden-state model as expected counts, and its priors.
    passes       Forward-backward over the steps. Nearly all the time is spent here.
    fitting      EM and variational Bayes, made of passes.
    proposals    Larger models to start a fit from.
    merging      Makes a fitted model smaller.
    search       Tries proposals, and keeps the model with the best score.
    change       Notices that the world has changed.
    misfit       Notices that the best model is too simple.
    selection    Chooses the questions, and turns the best model into a network.
    revision     One search, those checks and that choice, as a task that can be paused.
    answering    Runs that network.
"""
