"""The benchmark of forecasts."""
