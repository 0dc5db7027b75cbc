"""The shape of crops."""

from collections.abc import Sequence

from tf_imgops._runtime import sizes
from tf_imgops._runtime.sizes import Size


def crops(
    image: Sequence[Size], size: Sequence[Size], corners: Sequence[Size], last: bool
) -> sizes.Geometry:
    """`image` is a batch, and `corners` has the shape [N, S] or [N, G, S]."""
    message = (
        f"corners must have shape [N, {len(size)}] or [N, G, {len(size)}] for a batch of shape "
        f"{sizes.show(image)}, and no N for one image; with N, they have {sizes.show(corners)}"
    )
    if len(corners) not in (2, 3):
        raise ValueError(message)
    batch = image[0] if sizes.is_static(image[0]) else corners[0]
    faults = {message: corners[-1] != len(size), f"{message}: another N": corners[0] != image[0]}
    crop = [*size, image[-1]] if last else [image[1], *size]
    return sizes.Geometry([batch, *corners[1:-1], *crop], faults)
