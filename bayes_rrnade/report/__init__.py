"""Self-contained pages of charts. A `Recorder` keeps what they need of a stream, in bounded memory."""

from .recorder import Recorder, write_report

__all__ = ["Recorder", "write_report"]
