"""The calls of the benchmark of local_correlation and local_filter."""

import dataclasses
import math
import random
from typing import Any


@dataclasses.dataclass(frozen=True)
class Call:
    """With "same" padding, which every peer can express as shifted slices."""

    label: str
    correlates: bool
    batch: int
    size: tuple[int, int]
    channels: int
    kernel: int
    groups: int = 1
    upsample: int = 1
    dilation: int = 1
    channels_last: bool = True
    dtype: str = "float32"

    def _shape(self, factor: int, channels: int) -> tuple[int, ...]:
        sides = [n * factor for n in self.size]
        return (
            (self.batch, *sides, channels) if self.channels_last else (self.batch, channels, *sides)
        )

    @property
    def image(self) -> tuple[int, ...]:
        return self._shape(1, self.channels)

    @property
    def values(self) -> tuple[int, ...]:
        return self._shape(self.upsample, self.channels)

    @property
    def weights(self) -> tuple[int, ...]:
        return self._shape(self.upsample, self.groups * self.kernel**2)

    @property
    def other(self) -> tuple[int, ...]:
        """The input beside the image."""
        return self.values if self.correlates else self.weights

    @property
    def result(self) -> tuple[int, ...]:
        return self.weights if self.correlates else self.values

    @property
    def products(self) -> int:
        return math.prod(self.values) * self.kernel**2

    @property
    def name(self) -> str:
        options = {"g": self.groups, "u": self.upsample, "d": self.dilation}
        shown = "".join(f" {letter}{n}" for letter, n in options.items() if n > 1)
        layout = self.keywords()["data_format"]
        return f"{self.label} k{self.kernel}{shown}, {layout} {'x'.join(map(str, self.image))}"

    def keywords(self) -> dict[str, Any]:
        keywords = {name: getattr(self, name) for name in ("groups", "upsample", "dilation")}
        layout = "NHWC" if self.channels_last else "NCHW"
        return keywords | {"kernel_size": self.kernel, "data_format": layout}


STANDARD = [
    Call("cost volume", True, 4, (96, 128), 32, 9),
    Call("attention scores", True, 8, (56, 56), 64, 7, groups=2),
    Call("attention values", False, 8, (56, 56), 64, 7, groups=2),
    Call("involution", False, 8, (28, 28), 128, 7, groups=8),
    Call("CARAFE", False, 2, (40, 40), 256, 5, upsample=2),
    Call("denoiser", False, 2, (256, 256), 3, 5),
]

# Few channels to a group, and channels first.
OTHERS = [
    Call("convex upsampling", False, 2, (46, 62), 2, 3, upsample=8),
    Call("convex upsampling", False, 2, (46, 62), 2, 3, upsample=8, channels_last=False),
    Call("a filter per channel", False, 4, (56, 56), 32, 3, groups=32),
    Call("a filter per channel", False, 4, (56, 56), 32, 3, groups=32, channels_last=False),
    Call("dilated attention", False, 8, (56, 56), 64, 5, groups=2, dilation=3),
    Call("attention scores", True, 32, (14, 14), 256, 7, groups=8),
    Call("cost volume", True, 2, (96, 128), 32, 9, channels_last=False),
    Call("denoiser", False, 2, (256, 256), 3, 5, channels_last=False),
]


def drawn(count: int, seed: int) -> list[Call]:
    """Odd sizes in both layouts, whose three tensors hold 2 to 8 million values."""
    rng, calls = random.Random(seed), list[Call]()
    while len(calls) < count:
        number = len(calls)
        groups = rng.choice([1, 1, 2, 4, 6])
        call = Call(
            ("filter", "correlation")[number % 2],
            number % 2 == 1,
            rng.choice([1, 2, 4, 8]),
            (rng.randint(13, 200), rng.randint(13, 200)),
            groups * rng.choice([12, 24, 40, 64] if number % 3 == 2 else [1, 2, 3]),
            rng.choice([3, 3, 5, 5, 7]),
            groups,
            rng.choice([1, 1, 1, 2, 4, 8]),
            rng.choice([1, 1, 2]),
            channels_last=number % 4 < 2,
        )
        if 2e6 < sum(map(math.prod, (call.image, call.values, call.weights))) < 8e6:
            calls.append(call)
    return calls
