"""Forecasts from rolling origins, scored beside two simple rules."""

from .outcome import Backtest
from .rolling import backtest

__all__ = ["Backtest", "backtest"]
