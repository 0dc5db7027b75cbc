"""lazy_map_tiles: each chunk of the result is a run of `_tiling` on the pixels under its tiles.

plan.py      what is known of a call before any chunk runs
chunking.py  the size of a chunk
reading.py   reads boxes of an array that is not in memory
chunk.py     computes one chunk
shipping.py  how the model and the arrays reach a worker
graph.py     the Dask arrays; no other module needs Dask
"""
