"""lazy_map_tiles: each chunk of the result is a run of `_tiling` on the pixels under its tiles.

arrays.py    the arrays that people have, behind one way to read them
plan.py      what is known of a call before any chunk runs
chunking.py  the size of a chunk
reading.py   reads the boxes that some tiles need
chunk.py     computes one chunk
weights.py   notes a model's weights, and pickles it with those
shipping.py  how the model reaches a worker
graph.py     the Dask arrays
"""
