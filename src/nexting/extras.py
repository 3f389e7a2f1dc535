"""Optional dependencies."""

import importlib
from types import ModuleType

from nexting.errors import InputError

_PACKAGES = {"mcap_protobuf": "mcap-protobuf-support"}  # Where the module's name does not serve


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional module, or raise an error that names the library to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        package = _PACKAGES.get(library, library.replace("_", "-"))
        raise InputError(
            f"{purpose} needs the library {library}, of the extra '{extra}'; "
            f"install it with: pip install {package}"
        ) from error
