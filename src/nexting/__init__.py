"""Learn, online, to predict what a stream of signals will do next.

The names here and in `nexting.worlds` are the public interface. Every other module is private.
"""

import lazy_loader

__version__ = "0.2.0"

# The names are listed in `__init__.pyi`. Each is imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
