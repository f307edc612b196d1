"""Functions of a model that are called batch after batch, replayed as graphs of torch's operations.

A graph holds whatever the model read from outside, and the branches that it took. So it is filed under the
signature of a plain run on the batch (see `tensors.Lineage`), which tells all that. It does the same
operations as the function, to the last bit, so no result depends on whether there was one.
"""

import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import torch

Tensors = tuple[torch.Tensor, ...]
Function = Callable[..., Tensors]
_SIGNATURES, _GRAPHS = 32, 32  # Kept in all, and for each signature.
_PATIENCE = 8  # Batches that must have made a call before it is traced, which costs as much as fifty calls.


@lru_cache(_SIGNATURES)
def _shelf(signature: Hashable) -> dict[Hashable, Any]:
    """For each call: the number of batches that have made it, then its graph, or None if it can have none."""
    return {}


class Graphs:
    """Those of one batch. Hold `PYRO`."""

    def __init__(self, signature: Hashable | None) -> None:
        self._shelf, self._counted = None if signature is None else _shelf(signature), set[Hashable]()

    def run(
        self, call: Hashable, plain: Callable[[], Tensors], function: Function, inputs: Sequence[torch.Tensor]
    ) -> Tensors:
        """`plain()`, which is `function(*inputs)`. `call` names it, with all that the signature does not."""
        if (shelf := self._shelf) is None:
            return plain()
        if callable(entry := shelf.get(call, 0)):
            with suppress(Exception), torch.jit.optimized_execution(False):  # The model raises it better.
                return entry(*inputs)
        results = plain()
        if isinstance(entry, int) and call not in self._counted and (entry or len(shelf) < _GRAPHS):
            self._counted.add(call)
            shelf[call] = entry + 1 if entry < _PATIENCE else _traced(function, inputs, results)
        return results


def _traced(function: Function, inputs: Sequence[torch.Tensor], results: Tensors) -> Function | None:
    """None if the function reads its inputs' values in Python, or draws, or the graph gives other results."""
    from torch.fx.experimental.proxy_tensor import make_fx

    with suppress(Exception), warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        warnings.simplefilter("ignore")
        graph = make_fx(lambda *tensors: function(*tensors))(*inputs)
        operations = [node.target for node in graph.graph.nodes]
        if any(torch.Tag.nondeterministic_seeded in getattr(each, "tags", ()) for each in operations):
            return None
        for node in graph.graph.find_nodes(op="get_attr"):  # Their owner may write to them later.
            constant = getattr(graph, node.target).detach().clone()
            delattr(graph, node.target)
            setattr(graph, node.target, constant)
        replay = graph.forward
        if torch.ops.aten._linalg_check_errors.default not in operations:  # TorchScript would drop it.
            with suppress(Exception):
                replay = torch.jit.trace(lambda *tensors: graph(*tensors), tuple(inputs), check_trace=False)
        with torch.jit.optimized_execution(False):
            torch.testing.assert_close(replay(*inputs), results, rtol=0, atol=0, equal_nan=True)
        return replay
    return None
