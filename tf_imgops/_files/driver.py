"""From a lazy call to a file. Whatever can be refused is refused before the first tile runs."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tf_imgops._files import formats, identity, workspace
from tf_imgops._files.pyramid import Pyramid, stored_side
from tf_imgops._images import extras
from tf_imgops._images.files import Spacing
from tf_imgops._lazy.graph import Call
from tf_imgops._tiling.plan import named_inputs

_OME_ORDER = "tczyx"


def checked_target(path: Any, fn: Any, arrays: list[Any], overwrite: bool) -> Path:
    if not isinstance(path, str | os.PathLike) or "://" in os.fspath(path):
        raise ValueError(f"path must name a file or folder on a disk, got {path!r:.200}")
    image_format, target = formats.of(Path(path)), Path(path).expanduser().resolve()
    sources = [file for x in arrays for file in identity.files_behind(x)]
    sources += [Path(fn).expanduser().resolve()] if isinstance(fn, str | os.PathLike) else []
    workspace.require_replaceable(
        target, image_format.holds, filter(Path.exists, sources), overwrite
    )
    return target


def write(
    lazy: Callable[[], Call],
    fn: Any,
    x: Any,
    mask: Any,
    path: Any,
    level: int,
    overwrite: bool,
    resume: bool | None,
    verbose: bool,
) -> None:
    inputs = named_inputs(x)[1]
    check = functools.partial(checked_target, path, fn, [*inputs, mask], overwrite)
    target, image_format, call = check(), formats.of(Path(path)), lazy()
    if len(call.results) != 1:
        raise ValueError(
            f"a file holds one result, but there are {len(call.results)}. "
            "Choose one, or join them, in finish."
        )
    result, pyramid = _in_ome_order(call, inputs[0], image_format)
    (model, finish), sources = call.model.given, list(map(identity.of_array, inputs))
    own: workspace.Identity = {
        "the model's weights or layers": identity.of_function(model),
        "finish": identity.of_function(finish),
        "the source": None if None in sources else repr([named_inputs(x)[0], sources]),
        "the mask": identity.of_array(mask),
    }
    options = {
        k: v for k, v in call.plan.options._asdict().items() if k not in ("finish", "verbose")
    }
    own |= identity.of_options(
        options
        | {
            "level": level,
            "axes": (call.letters, call.plan.last),
            "chunks": (result.chunks, pyramid),
        }
    )
    with workspace.locked(target) as folder:
        run = folder.resumed(own, resume) or folder.started(own, pyramid.create)
        pyramid.fill(run, result, verbose)
        finished = image_format.write(pyramid, run)
        check()  # hours may have passed
        folder.deliver(finished)


def _in_ome_order(call: Call, x: Any, image_format: formats.Format) -> tuple[Any, Pyramid]:
    (result,), letters, product = call.results, call.letters, call.plan.products[0]
    free = [letter for letter in "tz" if letter not in letters]
    others = [letter for letter in letters if letter not in _OME_ORDER]
    if "y" not in letters or len(others) > len(free):
        raise ValueError(
            f"an OME image has the axes y and x, and perhaps t, c and z; the result has {letters!r}"
        )
    names = [dict(zip(others, free, strict=False)).get(letter, letter) for letter in letters]
    order = sorted(range(len(names)), key=lambda axis: _OME_ORDER.index(names[axis]))
    dtype = image_format.stored_dtype(np.dtype(result.dtype))
    result = result.transpose(order).astype(dtype)
    if not result.size:
        raise ValueError(f"the result has shape {list(result.shape)}, and so no pixels to write")

    source = call.naming.letters if call.naming else letters
    spacings = (
        dict(zip(source, x.spacings, strict=False)) if extras.is_file(x) and call.naming else {}
    )
    part, spatial = call.plan.parts[product.part], call.spatial_letters
    for letter, up, down in zip(spatial, part.up, part.down, strict=True):
        spacings[letter] = spacings.get(letter, Spacing()).times(down / up)
    ordered = [letters[axis] for axis in order]
    stored = [
        stored_side(sizes, max(len(spatial), 2)) if k in spatial else 1
        for k, sizes in zip(ordered, result.chunks, strict=True)
    ]
    each = [Spacing() if k == "c" else spacings.get(k, Spacing()) for k in ordered]
    return result, Pyramid(
        "".join(names[axis] for axis in order), result.shape, dtype, tuple(stored), each
    )
