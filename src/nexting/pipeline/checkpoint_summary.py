"""What `nexting inspect` says of a checkpoint."""

from typing import Any

from nexting.checkpoint import is_checkpoint
from nexting.loading import load
from nexting.prediction.predictor import Predictor


def describe_checkpoint(path: str) -> dict[str, Any] | None:
    """What a saved model is, as JSON values. None if the file is no checkpoint."""
    if not is_checkpoint(path):
        return None
    model = load(path)
    description: dict[str, Any] = {"checkpoint": type(model).__name__}
    if isinstance(model, Predictor):
        description["model"] = model._settings.model.name
        description["rows seen"] = model._rows_seen
        description["outputs"] = model._settings.output_names
        if model._binding:
            resolved = model._binding.resolved()
            description |= {name: resolved[name] for name in ("inputs", "rate", "time", "episode")}
    return description
