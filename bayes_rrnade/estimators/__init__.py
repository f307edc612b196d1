"""The estimators that users hold: they turn names and values into arrays, and arrays into results."""
