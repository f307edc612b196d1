"""Files in, files out.

Bytes become text (`source`), text becomes blocks of raw cells (`delimited`, `arff`, `jsonl`, `parquet`),
the first rows decide what each column is for (`roles`), and `converter` turns cells into data frames
(`numbers`, `times`, `text`). `stream.Stream` joins these, and `checks` and `watch` warn of what looks wrong.
"""
