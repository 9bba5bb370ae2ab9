"""What a model passes to a tool. Schemas are flat objects of plain types, which every model API accepts."""

import base64
import mimetypes
from collections.abc import Mapping
from typing import Any, NamedTuple

from anya2a._model import exact
from anya2a._model.content import Content, DataPart, FilePart
from anya2a._model.errors import UsageError
from anya2a._model.limits import MAX_ID


class Argument(NamedTuple):
    description: str
    required: bool = False
    type: str = "string"


Arguments = Mapping[str, Argument]

CONVERSATION: Arguments = {
    "context_id": Argument("From an earlier result, to continue that conversation."),
    "task_id": Argument("From a result that asked a question, to answer it."),
    "question_id": Argument("From the same result as task_id. An answer to a closed question is then refused."),
}
ATTACHMENTS: Arguments = {
    "data": Argument("Structured input, as JSON text."),
    "file_url": Argument("The URL of a file to send."),
}
#: By the sort of media that an agent takes. The image and audio names are PromptKit's.
MEDIA: Mapping[str, Arguments] = {
    "image": {"image_url": Argument("The URL of an image."), "image_data": Argument("An image, in base64.")},
    "audio": {"audio_data": Argument("Audio, in base64.")},
    "file": {"file_data": Argument("A file, in base64."), "file_name": Argument("The file's name.")},
}


def schema(arguments: Arguments) -> dict[str, Any]:
    properties = {name: {"type": each.type, "description": each.description} for name, each in arguments.items()}
    return {
        "type": "object",
        "properties": properties,
        "required": [n for n, each in arguments.items() if each.required],
    }


def checked(given: str | Mapping[str, Any] | None, arguments: Arguments) -> dict[str, Any]:
    """The arguments that have a value. Models often pass null or "" for those that they mean to leave out."""
    valid = ", ".join(f"{name} (required)" if each.required else name for name, each in arguments.items())

    def mistake(what: str) -> UsageError:
        return UsageError(f"{what} The arguments are: {valid}.")

    try:
        values = exact.loads(given.encode() or b"{}") if isinstance(given, str) else given or {}
    except ValueError as error:
        raise mistake(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(values, Mapping):
        raise mistake("The arguments must be a JSON object.")
    # Gemini CLI adds wait_for_previous to every schema.
    values = {name: value for name, value in values.items() if value not in (None, "") and name != "wait_for_previous"}
    for name, value in values.items():
        if name not in arguments:
            raise mistake(f"There is no argument {str(name)[:100]!r}.")
        if arguments[name].type == "integer":
            if isinstance(value, bool) or not str(value).removesuffix(".0").isdecimal() or len(str(value)) > 18:
                raise mistake(f"{name} must be a whole number, 0 or more.")
            values[name] = int(str(value).removesuffix(".0"))
        elif name != "data" and not isinstance(value, str):
            raise mistake(f"{name} must be a string.")
        elif name.endswith("_id") and len(value.encode(errors="replace")) > MAX_ID:
            raise mistake(f"{name} is too long to be an id.")
    if missing := [name for name, each in arguments.items() if each.required and name not in values]:
        raise mistake(f"{missing[0]} is missing.")
    return values


def attachments(values: Mapping[str, Any], modes: tuple[str, ...] = ()) -> list[Content]:
    """The parts that the arguments carry. A model can name no file on this machine."""
    parts: list[Content] = []
    if (data := values.get("data")) is not None:
        try:
            parts.append(DataPart(exact.loads(data.encode()) if isinstance(data, str) else data))
        except ValueError as error:
            raise UsageError(f"data must be JSON text: {error}.") from None
    for sort in MEDIA:
        name = values.get("file_name") if sort == "file" else None
        # With no better sign of the type, the first of this sort that the agent says it takes.
        usual = next((mode for mode in modes if mode.startswith(f"{sort}/") and "*" not in mode), None)
        if url := values.get(f"{sort}_url"):
            if ":" not in url[2:].partition("/")[0]:
                raise UsageError(f"{sort}_url must be a URL that the agent can fetch, not a path.")
            parts.append(FilePart(None, url, mimetypes.guess_type(name or url)[0] or usual, name))
        if text := values.get(f"{sort}_data"):
            header, _, text = text.rpartition(",")  # It may be a data: URL.
            stated = header.removeprefix("data:").partition(";")[0] or mimetypes.guess_type(name or "")[0]
            try:
                parts.append(
                    FilePart(base64.b64decode("".join(text.split()), validate=True), None, stated or usual, name)
                )
            except ValueError:
                raise UsageError(f"{sort}_data must be base64.") from None
    return parts
