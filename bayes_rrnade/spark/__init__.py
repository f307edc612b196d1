"""One model for each key on Spark, for streaming and for batch DataFrames."""

from .frames import run

__all__ = ["run"]
