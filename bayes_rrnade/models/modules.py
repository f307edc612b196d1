"""A posterior over the weights of any `torch.nn.Module`."""

from collections.abc import Callable, Sequence
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from ..errors import InputError

LAYER = "network_layer"  # In a site's `infer`, it asks a stream for linearised updates. Its value is one of:
HIDDEN, OUTPUT, UNITS = "hidden", "output", "units"  # The last is an output whose last axis is correlated.
AXES = "network_axes"
# Prior variances: of a hidden and an output unit, given inputs of unit spread; of their biases; of the rest.
_UNIT, _BIAS, _OTHER = {HIDDEN: 0.5, OUTPUT: 1.0}, {HIDDEN: 0.1, OUTPUT: 1.0}, 0.1


def layer_site(
    name: str, mean: Tensor, scale: Tensor | float, layer: str, axes: Sequence[str] = ()
) -> Tensor:
    """`axes` are for ArviZ."""
    prior = dist.Normal(mean, scale, validate_args=False).to_event(mean.ndim)
    return pyro.sample(name, prior, infer={LAYER: layer, AXES: axes})  # type: ignore[arg-type]


def bayesian_module(name: str, module: nn.Module) -> Callable[..., Any]:
    """`module` as a function, with a latent site for each of its weights that is not frozen.

    Each prior is centred on the module's own weights, which are never changed, and scaled by the layer's
    fan-in. It runs as under `eval()`. The last layer that was registered is taken to give the output.

    >>> net = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 2))
    >>> def model(x, y):
    ...     logits = bayesian_module("net", net)(x)
    ...     with pyro.plate("rows", len(y)):
    ...         pyro.sample("y", dist.Categorical(logits=logits), obs=y)
    >>> list(pyro.poutine.trace(model).get_trace(torch.ones(1, 3), torch.ones(1)).stochastic_nodes)[:2]
    ['net.0.weight', 'net.0.bias']
    """
    if not isinstance(name, str) or not isinstance(module, nn.Module):
        raise InputError(f"bayesian_module takes a name and a torch.nn.Module, not {name!r} and {module!r}")
    layers, parameters = dict(module.named_modules()), dict(module.named_parameters())
    free = [path for path, weight in parameters.items() if weight.requires_grad]
    if not free:
        raise InputError(f"the module {name!r} has no weights to learn")
    dtype, last = torch.get_default_dtype(), free[-1].rpartition(".")[0]
    values = {
        path: value.detach().to(dtype) if value.is_floating_point() else value
        for path, value in [*parameters.items(), *module.named_buffers()]
    }
    for path in free:
        (owner, _, own), mean = path.rpartition("."), values[path]
        layer = OUTPUT if owner == last else HIDDEN
        if mean.ndim > 1 and not isinstance(layers[owner], nn.Embedding | nn.EmbeddingBag):
            variance = _UNIT[layer] * len(mean) / mean.numel()
        else:
            variance = _BIAS[layer] if "bias" in own else _OTHER
        values[path] = layer_site(f"{name}.{path}", mean, variance**0.5, layer)

    def run(*arguments: Any, **keywords: Any) -> Any:
        training = [layer for layer in layers.values() if layer.training]
        try:
            for layer in training:
                vars(layer)["training"] = False
            return torch.func.functional_call(module, values, arguments, keywords)
        finally:
            for layer in training:
                vars(layer)["training"] = True

    return run
