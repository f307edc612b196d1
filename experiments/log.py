"""A log of results, from which an experiment that was cut short resumes."""

from pathlib import Path
from typing import Any

import pandas as pd


class Log:
    """A CSV file with one line a run, written as the run ends. Its first columns are the `key`."""

    def __init__(self, path: Path, key: list[str], digits: int = 5) -> None:
        self.path, self.key, self._format = path, key, f"%.{digits}f"
        self._done = set(self.read()[key].itertuples(index=False, name=None)) if path.exists() else set()

    def __contains__(self, key: tuple[Any, ...]) -> bool:
        return key in self._done

    def add(self, key: tuple[Any, ...], **values: Any) -> None:
        line = pd.DataFrame([dict(zip(self.key, key, strict=True)) | values])
        is_new = not self.path.exists()
        line.to_csv(self.path, mode="a", header=is_new, index=False, float_format=self._format)
        self._done.add(key)

    def read(self) -> pd.DataFrame:
        return pd.read_csv(self.path)
