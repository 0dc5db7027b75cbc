"""Runs a model tile by tile. `map_tiles`, `MapTiles` and `lazy_map_tiles` share all of it.

options.py      the arguments, checked
signature.py    what a model says of its input
fit.py          whether x fits the model and the tiles
grid.py         where each tile lies
selection.py    which tiles a mask leaves to run
source.py       cuts batches of tiles
step.py         runs the model on one batch
keras_state.py  keeps that from leaking into the next batch
canvas.py       the sums of one region
finish.py       what is made of the blended scores
batches.py      the loops, eager and traced
shelf.py        a list that a traced loop writes in place
groups.py       many batches at once, for a portable graph
run.py          batches into canvases
rows.py         the same for a row of tiles at a time, for `finish`
job.py          one call: learns what the model makes, and starts a run
"""
