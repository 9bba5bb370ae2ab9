"""What the parts of the config have in common."""

from typing import Annotated

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Text = Annotated[str, Meta(min_length=1)]


class Section(Struct, frozen=True, kw_only=True, rename="camel"):
    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"  # Values may be secrets.
