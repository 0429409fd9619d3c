"""Who holds the Python objects of the IR."""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakSet

if TYPE_CHECKING:
    from ._module import Module
    from ._operation import Operation


class Context:
    """Watches the module and operation objects of some programs, without keeping any alive.

    A program has a context of its own unless it is given one. To find a leak, drop what should have been the
    last reference, and ask `gc.get_referrers` about what is left.

    >>> context = sardonyx.Context()
    >>> kept = sardonyx.load(model, context=context).main.returns[0]
    >>> context.live_operation_count, context.live_module_count
    (1, 1)
    >>> context.live_operations() == [kept]
    True
    >>> context.invalidate_operations(), kept.is_valid
    (1, False)
    """

    def __init__(self) -> None:
        self._modules: WeakSet[Module] = WeakSet()

    @property
    def live_module_count(self) -> int:
        """How many `Module` objects there are."""
        return len(self._modules)

    @property
    def live_operation_count(self) -> int:
        """How many valid `Operation` objects there are."""
        return sum(len(module._live) for module in self._modules)

    def live_operations(self) -> list[Operation]:
        """The valid `Operation` objects."""
        return [operation for module in self._modules for operation in module._live.values()]

    def invalidate_operations(self) -> int:
        """Makes every `Operation` object raise when it is used, and returns how many there were.

        The programs do not change, and walking them gives new objects.
        """
        operations = self.live_operations()
        for operation in operations:
            operation._invalidate("was invalidated by its context")
        return len(operations)
