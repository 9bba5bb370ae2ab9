"""A step's part of the answer, which is streamed before it is certain."""

from typing import Any

from pydantic_core import to_jsonable_python

from anya2a._backends.durable.attempts import STEP
from anya2a._model.content import TextPart


def as_content(output: object) -> str | dict[str, Any] | list[Any]:
    """What a framework gave, as text or data. All three depend on Pydantic."""
    value = to_jsonable_python(output, bytes_mode="base64", fallback=str)
    return value if isinstance(value, str | dict | list) else "" if value is None else str(value)


class StepText:
    """It is made inside the step."""

    def __init__(self) -> None:
        attempts = STEP.get()
        assert attempts
        self._attempts = attempts
        self._pieces: list[str] = []
        self.artifact_id = attempts.artifact_id(1)

    @property
    def said(self) -> str:
        return "".join(self._pieces)

    async def write(self, piece: str) -> None:
        if piece:
            self._pieces.append(piece)
            await self._attempts.write((TextPart(piece),), False)

    async def correct(self, whole: str) -> None:
        """Make this the text. What was streamed is taken back only if this does not begin with it."""
        if not whole.startswith(self.said):
            self._pieces.clear()
            await self._attempts.take_back()
        await self.write(whole[len(self.said) :])
