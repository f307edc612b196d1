"""The density model and the regressor: the linear path, the predictive distribution, and their row loop."""
