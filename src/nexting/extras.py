"""Optional dependencies."""

import importlib
from types import ModuleType

from nexting.errors import InputError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional module, or raise an error that names the extra to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the '{extra}' extra; install it with: pip install 'nexting[{extra}]'"
        ) from error
