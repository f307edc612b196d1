"""``python -m tests.checkpoint.keep`` writes the files of `kept.py` for a format that is being released."""

import json
import lzma
import pickle
import tempfile
from pathlib import Path

from bayes_rrnade import checkpoint
from tests.checkpoint.kept import ALL_CASES, CUT, FOLDER, ROWS


def keep(folder, scratch):
    folder.mkdir()  # What a release wrote is never written again.
    files, scores = {}, {}
    for name, case in ALL_CASES.items():
        model = case.learned()
        model.save(scratch)
        files |= {f"{name}.safetensors": scratch.read_bytes(), f"{name}.pickle": pickle.dumps(model)}
        if name == "density":
            prediction = model.predict_dist_one(ROWS[["time", "kind"]].iloc[CUT].to_dict())
            files["distribution.pickle"] = pickle.dumps(prediction)
            scores["distribution"] = [prediction["b"].median(), *prediction["b"].interval()]
        scores[name] = case.go_on(model).tolist()
    for name, data in (files | {"scores.json": json.dumps(scores).encode()}).items():
        (folder / f"{name}.xz").write_bytes(lzma.compress(data))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        keep(FOLDER / f"kept-{checkpoint.VERSION}", Path(scratch) / "model")
