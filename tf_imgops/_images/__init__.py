"""Images as people have them. Only extras.py and naming.py import without the extra `slides`.

extras.py      names a package that is missing
naming.py      the letters of the axes, and the batch that they make for a model
files.py       a TIFF or a Zarr store, by its path
tiff_store.py  lets Zarr read any slice of a TIFF
"""
