"""What the parts of the config have in common."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Text = Annotated[str, Meta(min_length=1)]


class Section(Struct, frozen=True, kw_only=True, rename="camel"):
    #: Settings that people look for in this section, and the flags that they are.
    flags: ClassVar[dict[str, str]] = {}
    #: Why it may not be stated with nothing in it, if that would mislead.
    if_empty: ClassVar[str | None] = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"  # Values may be secrets.
