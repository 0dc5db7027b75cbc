"""Runs a model tile by tile: first a plan, and then a run of steps into canvases.

The plan
  options.py      the arguments, checked
  signature.py    what a model says of its input
  fit.py          whether x fits the model and the tiles
  grid.py         where each tile lies
  selection.py    which tiles a mask leaves to run
  plan.py         learns what the model makes
How it runs, chosen once
  compiling.py    the model as it is, traced, or compiled
  batches.py      the size of a batch, and the loops
  bands.py        the rows of tiles that `finish` takes at a time
  groups.py       many batches at once, for a portable graph
  shelf.py        a list that a traced loop writes in place
The run
  source.py       cuts a batch of tiles
  step.py         gives it to the model
  keras_state.py  keeps that from leaking into the next batch
  canvas.py       the sums of one region
  finish.py       what is made of the blended scores
  run.py          batches into canvases
  rows.py         the same, band by band
in_memory.py is the driver of `map_tiles`, and `_lazy` that of Dask.
"""
