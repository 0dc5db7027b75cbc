"""The environment variables that switch something on or off, for the build and at run time."""

import os

_ON, _OFF = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


def flag(name: str) -> bool | None:
    """None if it is left to us."""
    value = os.environ.get(name, "").strip().lower()
    if value and value not in _ON + _OFF:
        raise ValueError(f"{name} must be 1 or 0, got {value!r}")
    return value in _ON if value else None
