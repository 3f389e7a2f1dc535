"""The lock that lets threads share a model. Their calls take turns."""

import _thread
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


class Lock(_thread.RLock):  # type: ignore[misc]
    """A re-entrant lock that can be pickled and deep-copied. The copy is a new, free lock."""

    def __reduce__(self) -> tuple[type["Lock"], tuple[()]]:
        return Lock, ()


def locked(method: Method) -> Method:
    """Make a method hold `self._lock` while it runs."""

    @functools.wraps(method)
    def locked_method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **keywords)

    return cast(Method, locked_method)
