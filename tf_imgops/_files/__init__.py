"""map_tiles_to_file: a lazy call, written chunk by chunk into a Zarr pyramid beside its target.

driver.py     the steps in their order
workspace.py  the folder of an unfinished result, and what may be replaced
identity.py   what a run must share with the one that it resumes
pyramid.py    the levels, their chunks and the tasks that write them
formats.py    makes an OME-Zarr image or an OME-TIFF of them
command.py    python -m tf_imgops tile
"""
