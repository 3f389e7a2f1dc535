"""Shows on the API page the arguments that `Predictor` gets from `Settings`."""

import inspect
from typing import Any

import griffe

import nexting


class PredictorArguments(griffe.Extension):
    """Replaces what the source of `Predictor.__init__` says by what Python says."""

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        """Griffe calls this for each function that it finds."""
        if func.path != "nexting.prediction.predictor.Predictor.__init__":
            return
        method = nexting.Predictor.__init__
        func.parameters = griffe.Parameters(
            *(
                griffe.Parameter(
                    each.name,
                    kind=griffe.ParameterKind[each.kind.name.lower()],
                    default=None if each.default is each.empty else repr(each.default),
                )
                for each in inspect.signature(method).parameters.values()
            )
        )
        text = inspect.getdoc(method) or ""
        func.docstring = griffe.Docstring(
            text, parent=func, parser="google", parser_options={"warn_missing_types": False}
        )
