"""Replies as MCP content. What does not fit in one result is paged or linked, and never cut."""

import base64
import re

import mcp_types as types

from anya2a._model import exact
from anya2a._model.content import DataPart, FilePart, Part
from anya2a._model.limits import MIB

#: A larger file is given as a link to a resource. Model APIs refuse images of a few megabytes.
_MAX_INLINE = 3 * MIB
_PART_URI = re.compile(r"anya2a://tasks/([^/]+)/parts/([0-9]{1,9})")


def text_result(text: str, *attachments: types.ContentBlock, is_error: bool = False) -> types.CallToolResult:
    # No structuredContent: given both, some clients show the model only that, and others only the text.
    return types.CallToolResult(content=[types.TextContent(text=text), *attachments], is_error=is_error)


def page(text: str, offset: int, size: int) -> tuple[str, int | None]:
    """A page of the text, and where the next one starts if there is one."""
    return text[offset : offset + size], offset + size if offset + size < len(text) else None


def part_uri(task_id: str, number: int) -> str:
    return f"anya2a://tasks/{task_id}/parts/{number}"


def read_part_uri(uri: str) -> tuple[str, int] | None:
    match = _PART_URI.fullmatch(uri)
    return (match[1], int(match[2])) if match else None


def block(part: Part, uri: str, page_size: int) -> types.ContentBlock:
    name = part.filename or ("data" if isinstance(part, DataPart) else "file")
    if isinstance(part, FilePart) and part.url is not None:
        return types.ResourceLink(name=name, uri=part.url, mime_type=part.media_type)
    contents, sort = resource(part, uri), (part.media_type or "").partition("/")[0]
    if isinstance(contents, types.TextResourceContents):
        fits = len(contents.text) <= page_size
    elif (fits := len(contents.blob) <= _MAX_INLINE) and sort in ("image", "audio"):
        media = types.ImageContent if sort == "image" else types.AudioContent
        return media(data=contents.blob, mime_type=part.media_type or "")
    return (
        types.EmbeddedResource(resource=contents)
        if fits
        else types.ResourceLink(name=name, uri=uri, mime_type=contents.mime_type)
    )


def resource(part: Part, uri: str) -> types.TextResourceContents | types.BlobResourceContents:
    if isinstance(part, DataPart):
        return types.TextResourceContents(uri=uri, mime_type="application/json", text=exact.dumps(part.data).decode())
    content = (part.content if isinstance(part, FilePart) else None) or b""
    media_type = part.media_type or "application/octet-stream"
    if media_type.startswith("text/") and (text := content.decode(errors="replace")).encode() == content:
        return types.TextResourceContents(uri=uri, mime_type=media_type, text=text)
    return types.BlobResourceContents(uri=uri, mime_type=media_type, blob=base64.b64encode(content).decode())
