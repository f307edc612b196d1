"""Files in, files out.

A `source` is unpacked (`packing`) and decoded. The reader that `formats` chooses makes blocks of
raw cells of it, in which stored numbers stay apart from text (`typed`). The first rows decide what each
column is for (`roles`), and `converter` turns cells into data frames (`numbers`, `times`, `text`).
`stream.Stream` joins these, and `checks` and `watch` warn of what looks wrong.
"""
