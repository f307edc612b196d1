"""Honest predictive distributions for data streams that drift."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .app.backtesting import backtest as backtest
    from .app.comparison import compare as compare
    from .app.report.page import write_report as write_report
    from .errors import CheckpointError as CheckpointError
    from .errors import InputError as InputError
    from .estimators.classifier import Classifier as Classifier
    from .estimators.density import DensityEstimator as DensityEstimator
    from .estimators.regressor import Regressor as Regressor
    from .estimators.selection import select as select
    from .inference.svi import StreamingSVI as StreamingSVI
    from .inference.windowed import WindowedTrainer as WindowedTrainer
    from .keyed import Keyed as Keyed
    from .loading import load as load
    from .loading import read_extra as read_extra
    from .models.carrying import carried as carried
    from .models.modules import bayesian_module as bayesian_module
    from .models.rrnade import RRNADE as RRNADE

__version__ = "0.3.0"


class _OldModules:
    """Asked last, for a module that no other finder has. A pickle may name one that is gone."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name.startswith(f"{__name__}."):
            return import_module(".checkpoint.aliases", __name__).find_spec(name)
        return None


sys.meta_path.append(_OldModules())

# Names are resolved on first use, so that `--help` does not wait for numba or torch.
_HOMES = {
    "CheckpointError": "errors",
    "Classifier": "estimators.classifier",
    "DensityEstimator": "estimators.density",
    "InputError": "errors",
    "Keyed": "keyed",
    "RRNADE": "models.rrnade",
    "Regressor": "estimators.regressor",
    "StreamingSVI": "inference.svi",
    "WindowedTrainer": "inference.windowed",
    "backtest": "app.backtesting",
    "bayesian_module": "models.modules",
    "carried": "models.carrying",
    "compare": "app.comparison",
    "load": "loading",
    "read_extra": "loading",
    "select": "estimators.selection",
    "write_report": "app.report.page",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
