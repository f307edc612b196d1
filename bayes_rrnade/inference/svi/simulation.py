"""Running a model forwards, once for each draw of its global sites."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from pyro.distributions import Unit

from ...errors import InputError
from .gaps import is_gap
from .handler import Program, Site, Trace, pinned, validation
from .scores import plate_of
from .starting import centre, prior_draws, resumed
from .tensors import Lineage

Read = Callable[[Trace], Mapping[str, torch.Tensor]]  # What is wanted of one run.
_CHUNK = 2**20  # Values of sites that are computed at once. A model's own arrays may be many times that.


class Simulation:
    """`known` has draws (count, ...) in unconstrained space. All other latents are drawn given their parents.

    Use it inside `isolated`. `state` has draws of carried values, and `plate` names the data plate. The
    options are those of `Program.running`. `first` is a run at the first draw.
    """

    def __init__(
        self,
        program: Program,
        known: Mapping[str, np.ndarray],
        count: int,
        state: Mapping[str, np.ndarray] = {},
        plate: str | None = None,
        **options: Any,
    ) -> None:
        self._program, self._count, self._options = program, count, options
        self._known = [
            {name: torch.tensor(values) for name, values in each.items()} for each in (known, state)
        ]
        self.first = self._checked(0, lambda trace: trace)
        initial = {name: site["initial"] for name, site in self.first.items() if site.get("point")}
        self._program = program._replace(initial=initial)
        if options.get("redraw") and any(site.get("conditioned") for site in self.first.values()):
            lineage = Lineage()
            self._options = options | {"operands": lineage}
            self._options = options | {
                "pinned": pinned(self._checked(0, lambda trace: trace), lineage, plate)
            }
            self.first = self._checked(0, lambda trace: trace)

    def rows(self, plate: str | None) -> int:
        """The size of the data plate, or else the length of the batch's first array."""
        frames = (plate_of(site, plate) for site in [*self.first.values(), *self.first.computed.values()])
        return int(next((frame.size for frame in frames if frame and frame.size > 0), self._program.rows))

    def collect(self, read: Read) -> dict[str, np.ndarray]:
        """(count, ...) of each value: by `torch.vmap` if the model allows that, and else in a loop."""
        sites = [*self.first.values(), *self.first.computed.values()]
        chunk = max(1, _CHUNK // max(1, sum(torch.as_tensor(site["value"]).numel() for site in sites)))
        together = torch.vmap(
            lambda _, known: self._run(known, read), randomness="different", chunk_size=chunk
        )
        if self._count > 1:
            # If the fault is the model's own, the loop meets it again.
            with suppress(Exception):
                stacked = together(torch.arange(self._count), self._known)
                return {name: np.array(values.numpy()) for name, values in stacked.items()}
        runs = [self._checked(i, read) for i in range(self._count)]
        for name in dict.fromkeys(name for run in runs for name in run):
            if any(name not in run or run[name].shape != runs[0][name].shape for run in runs):
                raise InputError(f"site {name!r} comes and goes, or changes its shape, from draw to draw")
        return {name: np.stack([run[name].detach().numpy() for run in runs]) for name in runs[0]}

    def _checked(self, draw: int, read: Callable[[Trace], Any]) -> Any:
        try:
            return self._run(
                [{name: values[draw] for name, values in each.items()} for each in self._known], read
            )
        except InputError:
            raise
        except (ValueError, RuntimeError, IndexError, ZeroDivisionError) as error:
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise InputError(f"the model cannot be drawn from with these arguments: {cause}") from error

    def _run(self, drawn: list[dict[str, torch.Tensor]], read: Callable[[Trace], Any]) -> Any:
        known, state = drawn

        def choose(site: Site) -> torch.Tensor:
            if site["name"] in known:
                return resumed(site, known[site["name"]], lambda site: prior_draws(site, 1)[0])
            return centre(site) if site.get("point") else prior_draws(site, 1)[0]

        with (
            validation(False),
            torch.no_grad(),
            self._program.running(choose, state=state, **self._options) as trace,
        ):
            return read(trace)


def shown(trace: Trace) -> dict[str, Site]:
    """The sites as the user wrote them: no factors, and one for the three that `obs_mask` makes."""
    sites = {name: site for name, site in trace.items() if not isinstance(site["fn"], Unit)}
    computed = dict(trace.computed)
    for name in [name for name in trace if is_gap(name, trace, trace.computed)]:
        stem = name.removesuffix("_unobserved")
        sites[stem] = {**sites.pop(f"{stem}_observed"), "value": computed.pop(stem)["value"]}
        del sites[name]
    return sites | computed


def values(trace: Trace) -> dict[str, torch.Tensor]:
    """Of all the sites that are shown."""
    for name, site in trace.items():
        given = site.get("placeholder")
        if site["cond_indep_stack"] and torch.is_tensor(given) and 1 < given.numel() < site["value"].numel():
            raise InputError(
                f"site {name!r} has shape {tuple(site['fn'].shape())}, "
                f"but its placeholder {tuple(given.shape)}"
            )
    return {name: site["value"] for name, site in shown(trace).items()}


def axes(name: str, site: Site) -> list[str]:
    """An axis of a site's value takes the name of the plate that it fills, if there is one."""
    shape = torch.as_tensor(site["value"]).shape
    batch = len(shape) - site["fn"].event_dim
    plates = {(batch + f.dim, f.size): f.name for f in site["cond_indep_stack"] if f.vectorized}
    return [plates.get((axis, size), f"{name}_dim_{axis}") for axis, size in enumerate(shape)]
