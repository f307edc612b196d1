"""For the tests of the readers."""

import pandas as pd


def read_all(stream):
    return pd.concat(stream, ignore_index=True)
