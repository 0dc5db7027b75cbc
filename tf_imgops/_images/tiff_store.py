"""Zarr asks a store for the part of a chunk that it needs, and tifffile's gives only whole ones."""

from typing import Any

import zarr
from zarr.abc.store import OffsetByteRequest, RangeByteRequest


class _WithRanges(zarr.storage.WrapperStore):
    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        whole = await super().get(key, prototype)
        if whole is None or byte_range is None:
            return whole
        if isinstance(byte_range, RangeByteRequest):
            return whole[byte_range.start : byte_range.end]
        return whole[
            byte_range.offset if isinstance(byte_range, OffsetByteRequest) else -byte_range.suffix :
        ]


def with_ranges(array: Any) -> Any:
    return zarr.open_array(_WithRanges(array.store), path=array.path, mode="r")
