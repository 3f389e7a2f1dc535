"""From a checkpoint of an earlier format to one of today's. Nothing else knows of old formats.

A state here is plain: dictionaries, lists, JSON values and arrays. Each step changes it in place.
No step needs to check it, because the class that then restores it checks everything.
A part that an old model did not have is set to None, and so starts anew.
"""

from nexting.checkpoint import Saveable, State
from nexting.errors import InputError


def migrate(kind: type[Saveable], state: State, version: int) -> None:
    """Bring the state of a checkpoint of format `version` up to date."""
    try:
        if version < 2:
            _to_format_2(kind, state)
        if version < 3:
            _to_format_3(kind, state)
    except InputError:
        raise
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"it is not a whole checkpoint of format {version} ({error})") from error


def _to_format_2(kind: type[Saveable], state: State) -> None:
    pass


def _to_format_3(kind: type[Saveable], state: State) -> None:
    if state.get("alarm"):
        _detector_to_format_3(state["alarm"])


def _detector_to_format_3(detector: State) -> None:
    """Format 2 had one alarm at a time. Now each signal is a member of a numbered one."""
    kinds = detector["monitors"]["kind"]
    detector["members"] = {"alarm": kinds, "kind": kinds, "blame": detector["monitors"]["strength"]}
    detector["alarm"] |= dict.fromkeys(["period", "latest", "joined", "rows"])
    detector["alarm"]["count"] = kinds.max(keepdims=True)
