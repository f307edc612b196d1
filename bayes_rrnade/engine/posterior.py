"""Draws from a machine's posterior and from its recent predictions, as ArviZ wants them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..inference.arviz_export import as_draws
from ..kernels.density import linear
from ..kernels.density.state import RECENT_FIELDS, RECENT_ROW
from ..kernels.features import signals
from .density import DensityMachine
from .machine import Machine

Groups = dict[str, dict[str, Any]]
_TERMS = {
    signals.LEVEL: "last {}",
    signals.STEP: "last step of {}",
    signals.GIVEN: "{}",
    signals.MOVE: "step of {}",
}


def network_draws(machine: Machine, draws: int, singly: bool, rng: np.random.Generator) -> dict[str, Any]:
    """Each layer's root mean square weight and, on request, the weights themselves."""
    w, layout = machine.state.network.weights, machine.layout
    scales = layout.split(w.precision**-0.5 * (machine.settings.trainer == "svi"))
    unused = () if machine.state.network.class_prior else ("class_logit",)
    layers = {name: mean for name, mean in layout.split(w.mean).items() if mean.size and name not in unused}
    variables: dict[str, Any] = {"layer": (("layer",), np.array(list(layers)))}
    sizes = np.empty((draws, len(layers)))
    for i, (name, mean) in enumerate(layers.items()):
        variances = scales[name] ** 2
        if singly:
            sample = mean + scales[name] * rng.standard_normal((draws, *mean.shape))
            variables[f"weights_{name}"] = as_draws(
                sample, [f"{name}_axis_{axis}" for axis in range(mean.ndim)]
            )
            squares = (sample**2).reshape(draws, -1).sum(axis=1)
        else:  # A sum of many squares is close to normal, which spares drawing every weight.
            spread = np.sqrt((2 * variances**2 + 4 * variances * mean**2).sum())
            squares = np.abs((mean**2 + variances).sum() + spread * rng.standard_normal(draws))
        sizes[:, i] = np.sqrt(squares / mean.size)
    return variables | {"weight_size": as_draws(sizes, ["layer"])}


def _term_name(machine: DensityMachine, index: int, kind: int) -> str:
    if kind == signals.ONE:
        return "intercept"
    if kind == signals.LAST_EFFECT:
        return f"last effect of {machine.plan.slots[machine.plan.pools[index]].name}"
    if kind not in _TERMS:
        cycle = (["day", "week"] * (machine.settings.time is not None) + ["period", "long period"])[index]
        return f"{'usual step' if kind == signals.USUAL_MOVE else 'shortfall'} in the {cycle}"
    part = machine.plan.slots[index]
    return _TERMS[kind].format(part.name if part.value is None else f"{part.name}={part.value}")


def _regressions(
    machine: DensityMachine, columns: list[str], draws: int, rng: np.random.Generator
) -> dict[str, Any]:
    """Draws of each column's coefficients and noise: first a lane by its weight, then from that lane."""
    lin, names, coefficients, noise = machine.state.linear, [], [], []
    for j, p in enumerate(lin.size):
        names += [f"step of {columns[j]} ~ {_term_name(machine, *term)}" for term in lin.terms[j, :p]]
        factor = lin.factor[j, : p + 1, : p + 1].transpose(2, 0, 1)
        pivots, lower = np.einsum("laa->la", factor), np.tril(factor[:, :p, :p], -1) + np.eye(p)
        lanes = rng.choice(len(factor), draws, p=lin.trust[j, linear.LOCATION])
        rows = linear.PRIOR_ROWS + lin.decay[j] * lin.rows[j] + lin.added_rows[j]
        sigma = np.sqrt(pivots[lanes, p] / rng.chisquare(rows[lanes]))
        whitened = factor[lanes, p, :p] + sigma[:, None] * rng.standard_normal((draws, p)) / np.sqrt(
            pivots[lanes, :p]
        )
        coefficients.append(np.einsum("na,nab->nb", whitened, np.linalg.inv(lower)[lanes]))
        squares, count = lin.residuals[j][:, rng.choice(len(factor), draws, p=lin.trust[j, linear.SCALE])]
        noise.append(np.sqrt((lin.prior[j, p] + squares) / rng.chisquare(linear.PRIOR_ROWS + count)))
    return {
        "term": (("term",), np.array(names)),
        "feature": (("feature",), np.array(columns)),
        "coefficient": as_draws(np.hstack(coefficients), ["term"]),
        "noise_scale": as_draws(np.column_stack(noise), ["feature"]),
    }


def recent_draws(
    machine: DensityMachine, draws: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each column: its latest rows, their values, and draws [draws, rows] from each one's prediction,
    given the earlier columns of its row.
    """
    outcomes = machine.outcomes()._replace(fence=machine.bounds())  # The fence is of one row only.
    recent = np.dstack([machine.state.recent, machine.state.recent_mixture])
    for j, lines in enumerate(recent.transpose(1, 0, 2)):
        lines = lines[np.argsort(lines[:, RECENT_ROW])]
        lines = lines[lines[:, RECENT_ROW] > 0]
        row, value, location, scale, plain = lines[:, :RECENT_FIELDS].T
        weights, means, spreads = np.split(lines[:, RECENT_FIELDS:], 3, axis=1)
        normal, u, v = rng.standard_normal((draws, len(row))), *rng.random((2, draws, len(row)))
        chosen = np.arange(len(row)), (u[..., None] > weights.cumsum(axis=1)[:, :-1]).sum(axis=-1)
        z = means[chosen] + spreads[chosen] * normal
        e = z if machine.settings.published else 2 * np.sinh(np.clip(z, -200, 200) / 2)
        sample = outcomes.value(j, location + scale * np.where(v < plain, normal, e))
        yield row.astype(np.int64) - 1, value, sample


def _predictions(machine: DensityMachine, columns: list[str], draws: int, rng: np.random.Generator) -> Groups:
    observed: dict[str, Any] = {}
    predicted: dict[str, Any] = {}
    for name, (row, value, sample) in zip(columns, recent_draws(machine, draws, rng), strict=True):
        if not len(row):
            continue
        name, axis = name.replace("/", "_"), name.replace("/", "_") + "_row"
        rows = {axis: ((axis,), row)}
        observed |= rows | {name: ((axis,), value)}
        predicted |= rows | {name: as_draws(sample, [axis])}
    return {"observed_data": observed, "posterior_predictive": predicted} if observed else {}


def density_groups(machine: DensityMachine, draws: int, rng: np.random.Generator) -> Groups:
    columns = [str(machine.plan.slots[slot].name) for slot in machine.plan.modelled]
    learned = len(machine.state.linear.size) and machine.state.linear.factor.any()
    posterior = _regressions(machine, columns, draws, rng) if learned else {}
    return {"posterior": posterior} | _predictions(machine, columns, draws, rng)
