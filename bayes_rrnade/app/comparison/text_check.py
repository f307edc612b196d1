"""Text reaches a user's model as codes. They may index or be classes, but they measure nothing."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from ..io.parameters import Parameters


class _Seen(Exception):
    """One run of the model is enough."""


def measured(
    model: Callable[..., Any], arrays: Mapping[str, Any], text: Collection[str], settings: Mapping[str, Any]
) -> tuple[str, str] | None:
    """A parameter among `text` that the model observes under a continuous distribution, and that site."""
    from pyro import poutine

    from ...inference.svi import StreamingSVI

    found: list[tuple[str, str]] = []

    def watched(*tensors: Any) -> None:
        given = dict(zip(arrays, tensors, strict=True))
        arguments, keywords = Parameters(model).bind(given)
        for name, site in poutine.trace(model).get_trace(*arguments, **keywords).nodes.items():
            if _is_measurement(site):
                found.extend((p, name) for p in text if _holds(site["value"], given[p]))
        raise _Seen

    with suppress(Exception):  # A model that fails is reported when it is first fitted.
        StreamingSVI(watched, **settings).log_predictive(*arrays.values())
    return found[0] if found else None


def _is_measurement(site: Any) -> bool:
    if site["type"] != "sample" or not site["is_observed"] or site["infer"].get("_deterministic"):
        return False
    try:
        return not site["fn"].support.is_discrete
    except (AttributeError, NotImplementedError):
        return False


def _holds(value: Any, codes: Any) -> bool:
    """A copy counts too, unless the codes are all alike: a measurement could equal those by chance."""
    if value is codes:
        return True
    return len(codes.unique()) > 1 and value.flatten().tolist() == codes.tolist()
