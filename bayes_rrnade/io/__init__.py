"""Files in, files out.

Bytes become text (`source`), text becomes blocks of raw cells (`delimited`, `arff`, `jsonl`, `parquet`),
the first rows decide what each column is for (`roles`), and `stream.Stream` turns cells into data frames
(`numbers`, `times`, `text`). `checks` and `watch` warn of what looks wrong.
"""
