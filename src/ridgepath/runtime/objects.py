"""Per-object locks, and copying that bypasses what a class omits from its pickles."""

import copy
import threading
import weakref
from typing import Any, Self

_locks: "weakref.WeakValueDictionary[int, threading.RLock]" = weakref.WeakValueDictionary()
_locks_guard = threading.Lock()


def get_lock(owner: object) -> "threading.RLock":
    """The lock of ``owner``. It is no attribute, so copies and pickles do not include it."""
    with _locks_guard:
        return _locks.setdefault(id(owner), threading.RLock())


class FullCopyMixin:
    """Makes ``copy.copy`` and ``copy.deepcopy`` copy every attribute, despite ``__getstate__``."""

    def _with_state(self, state: dict[str, Any]) -> Self:
        """An instance of the same class whose ``__dict__`` is ``state`` itself."""
        other = object.__new__(type(self))
        other.__dict__ = state
        return other

    def __copy__(self) -> Self:
        return self._with_state(vars(self).copy())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = self._with_state({})
        vars(other).update(copy.deepcopy(vars(self).copy(), memo))
        return other
