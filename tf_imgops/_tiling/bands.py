"""Cuts a grid into bands, for a run that holds the sums of one at a time."""

from tf_imgops._runtime import sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling.grid import Grid


class Bands:
    """A band is one row of tiles, or as many as fit in one batch. Bands are numbered by image.

    All have a canvas of one height. It passes their tiles on both sides, except at the image's
    edge, and so leaves the same margins out as a canvas of the whole image.
    """

    def __init__(self, grid: Grid, batch_size: int) -> None:
        self._grid, self._axis = grid, grid.axes[0]
        axis = self._axis
        self._rows = sizes.clip(batch_size // grid.per_row, 1, axis.count)
        self.per_image = sizes.ceil_div(axis.count, self._rows)
        self.count, self.most_tiles = grid.images * self.per_image, self._rows * grid.per_row
        self.step = self._rows * axis.stride
        span = (self._rows - 1) * axis.stride + axis.tile + 2 * axis.spacing.multiple
        self.height = sizes.minimum(span, axis.extended)

    def of_tile(self, number: Size) -> Size:
        row = number // self._grid.per_row
        return row // self._axis.count * self.per_image + row % self._axis.count // self._rows

    def first_tile(self, band: Size) -> Size:
        row = band // self.per_image * self._axis.count + band % self.per_image * self._rows
        return row * self._grid.per_row

    def start(self, band: Size) -> Size:
        return sizes.maximum(self._axis.start(band % self.per_image * self._rows), 0)

    def top(self, band: Size) -> Size:
        """Of its canvas."""
        above = self.start(band) - self._axis.spacing.multiple
        return sizes.clip(above, 0, self._axis.extended - self.height)

    def scroll(self, band: Size) -> Size:
        """From the canvas before. A new image keeps nothing of it."""
        further = self.top(band) - self.top(sizes.maximum(band - 1, 0))
        return sizes.select(band % self.per_image == 0, further * 0 + self.height, further)

    def completes(self, band: int) -> tuple[int, int]:
        """The rows of pixels that are final after it, and not before. For an eager call."""
        ends_image = (band + 1) % self.per_image == 0
        return self.start(band), self._axis.n if ends_image else self.start(band + 1)
