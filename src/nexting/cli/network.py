"""`nexting network`: learn a TD network from a world, or from a file of steps."""

from typing import Annotated

import typer

from nexting.cli.flags import READING, flag, with_options
from nexting.data.options import ReadOptions
from nexting.pipeline.output_checks import check_outputs

_WORLD, _FILE, _MODEL, _RESULTS = "From a world", "From a file", "The network", "Results"


File = Annotated[
    str | None,
    typer.Argument(
        metavar="FILE",
        help="A row a step: the action taken, then the observation that it produced.",
    ),
]
World = Annotated[
    str | None,
    flag(
        _WORLD, "NAME", "cycle, ring, random-walk, float-reset, a size as in ring:8; a POMDP file."
    ),
]
Steps = Annotated[int | None, flag(_WORLD, "N", "Random steps to take. By default, 20,000.")]
Seed = Annotated[int | None, flag(_WORLD, "N", "Fixes the walk. By default, 0.")]
EpisodeLength = Annotated[
    int | None, flag(_WORLD, "N", "Start afresh every N steps. 50 if a state has no way out.")
]
Action = Annotated[str | None, flag(_FILE, "NAME", "The actions' column, if it is not 'action'.")]
Observation = Annotated[
    list[str] | None,
    flag(_FILE, "NAME", "The observations' column, if it is not 'observation'. Repeats, for bits."),
]
Asked = Annotated[
    str | None,
    flag(_MODEL, "FAMILY:DEPTH", "chain:5, tree:3 or lines:8. By default, one to suit."),
]
Learner = Annotated[
    str | None, flag(_MODEL, "NAME", "least-squares (the default), or td for the paper's.")
]
Alpha = Annotated[float | None, flag(_MODEL, "A", "The step size of td. By default, 1.")]
Lam = Annotated[float | None, flag(_MODEL, "L", "λ, from 0 to 1. By default, 1.")]
Lookahead = Annotated[int | None, flag(_MODEL, "N", "End each trace after N targets.")]
History = Annotated[int | None, flag(_MODEL, "N", "Add the N steps before the last as inputs.")]
Gradient = Annotated[str | None, flag(_MODEL, "NAME", "For td: paper or cross-entropy.")]
AnswerNetwork = Annotated[str | None, flag(_MODEL, "NAME", "For td: per-action or printed.")]
Frozen = Annotated[bool, flag(_MODEL, None, "Answer without learning.", "--frozen")]
Resume = Annotated[str | None, flag(_MODEL, "FILE", "Carry on from a saved network.")]
Bin = Annotated[int | None, flag(_RESULTS, "N", "Steps in a bin of the learning curve.")]
Out = Annotated[str | None, flag(_RESULTS, "FILE.csv", "Write each step and the answers after it.")]
Figure = Annotated[str | None, flag(_RESULTS, "FILE.png", "Draw the curve and the questions.")]
Json = Annotated[bool, flag(_RESULTS, None, "Print the curve and the answers as JSON.", "--json")]
Save = Annotated[str | None, flag(_RESULTS, "FILE", "Save the network at the end.")]


@with_options(options=READING)
def network(
    file: File = None,
    world: World = None,
    steps: Steps = None,
    seed: Seed = None,
    episode_length: EpisodeLength = None,
    action: Action = None,
    observation: Observation = None,
    questions: Asked = None,
    learner: Learner = None,
    alpha: Alpha = None,
    lam: Lam = None,
    lookahead: Lookahead = None,
    history: History = None,
    gradient: Gradient = None,
    answer_network: AnswerNetwork = None,
    frozen: Frozen = False,
    resume: Resume = None,
    bin: Bin = None,
    out: Out = None,
    figure: Figure = None,
    json: Json = False,
    save: Save = None,
    *,
    options: ReadOptions,
) -> None:
    """Learn what will be observed after each course of action, in a world or from a file."""
    from nexting.cli.networking import models, outputs, sources
    from nexting.worlds.network_scores import NetworkScorer

    check_outputs([file, world], resume, out=out, figure=figure, save=save)
    saved = models.load_network(resume) if resume else None
    walk = {"steps": steps, "seed": seed, "episode_length": episode_length}
    source = sources.open_source(file, world, walk, action, observation or [], options, saved)
    settings = {
        "alpha": alpha, "lam": lam, "lookahead": lookahead, "history": history,
        "gradient": gradient, "answer_network": answer_network,
    }  # fmt: skip
    model = models.choose_network(source, questions, learner, settings, saved)
    card = NetworkScorer(model, source.steps, bin, learn=not frozen)
    outputs.run(source, model, card, out)
    if save:
        model._source = source.state()
        model.save(save)
    outputs.show(model, card.score(), source.exact(model.questions), figure, json)
