"""Finds how a model must be tiled, by comparing its results on tiles shifted against each other.

Where two tiles give the same for the pixels that they share, a run without tiles gives it too.

trials.py  runs the model on tiles of a few parts of the image
axis.py    what the comparisons show along one axis
search.py  finds a tile that the model takes, and the options
"""
