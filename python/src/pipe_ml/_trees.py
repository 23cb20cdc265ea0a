"""States are trees of dicts, lists and tuples."""

import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any


def rebuilt(tree: Any, replace: Callable[[Any], Any] = lambda value: value) -> Any:
    """A copy with `replace` applied to each value, from the top down.

    A pickle tells equal objects from identical ones, and loading a state changes which are which.
    In the copy, equal texts are identical and no container is shared, so equal states give equal bytes.
    """
    value = replace(tree)
    kind = type(value)
    if kind is str:
        return sys.intern(value)
    if kind in (list, tuple):
        return kind([rebuilt(item, replace) for item in value])
    if kind not in (dict, OrderedDict):
        return value
    copy: Any = kind((rebuilt(name), rebuilt(item, replace)) for name, item in value.items())
    # A module's state_dict has its layers' versions here.
    if hasattr(value, "_metadata"):
        copy._metadata = rebuilt(value._metadata)
    return copy
