"""Types shared by the tables of a run file."""

from collections.abc import Collection, Iterable
from typing import Annotated

from msgspec import Meta, Struct

Probability = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]
Count = Annotated[int, Meta(ge=1, le=10**9)]


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt key is an error, since ignoring it would run another experiment than the one intended."""


def require_known_names(key: str, names: Iterable[str], known_names: Collection[str]) -> None:
    for name in names:
        if name not in known_names:
            raise ValueError(f"`{key}` has the unknown name {name!r}: use one of {', '.join(known_names)}")
