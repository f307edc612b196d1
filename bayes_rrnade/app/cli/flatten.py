"""From a command that takes groups of options to one that typer can read."""

import copy
import inspect
from collections.abc import Callable, Collection
from dataclasses import is_dataclass
from functools import wraps
from typing import Annotated, Any, get_args


def flattened(command: Callable[..., Any], hidden: Collection[str] = ()) -> Callable[..., Any]:
    """The command as typer wants it: each parameter that is a dataclass gives way to that class's fields.

    The `hidden` ones are left out of the help: the command takes them only to say why it refuses them.
    """
    own = inspect.signature(command).parameters
    groups = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}  # type: ignore[arg-type]

    @wraps(command)
    def flat(**values: Any) -> Any:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})  # type: ignore[operator]
        try:
            return command(**values)
        except BrokenPipeError:  # the reader has all it wants, which typer would report as a failure
            return 0

    spread = [p for name in own for p in (fields[name].values() if name in groups else [own[name]])]
    spread = [_hide(p) if p.name in hidden else p for p in spread]
    flat.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in spread])  # type: ignore[attr-defined]
    flat.__annotations__ = {p.name: p.annotation for p in spread}
    return flat


def _hide(parameter: inspect.Parameter) -> inspect.Parameter:
    kind, option = get_args(parameter.annotation)
    option = copy.copy(option)
    option.hidden = True
    return parameter.replace(annotation=Annotated[kind, option])
