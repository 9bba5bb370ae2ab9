"""Replies as MCP content. What does not fit in one result is paged or linked, and never cut."""

import base64
import re

import mcp_types as types
from mcp_types.version import is_version_at_least

from anya2a._model import exact
from anya2a._model.content import DataPart, FilePart, Part
from anya2a._model.limits import MIB

#: A larger file is given as a link to a resource. Model APIs refuse images of a few megabytes.
_MAX_INLINE = 3 * MIB
#: The only images that model APIs take, and how each begins. Another would fail every later request of the client.
_IMAGES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
}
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


def block(part: Part, uri: str, page_size: int, revision: str) -> types.ContentBlock:
    """Only in a form that the client's revision of MCP has, since one unknown block spoils the whole result."""
    if isinstance(part, FilePart) and part.url is not None:
        return _link(part, part.url, part.media_type, revision)
    contents, media_type = resource(part, uri), (part.media_type or "").partition(";")[0].strip().lower()
    if isinstance(contents, types.TextResourceContents):
        fits = len(contents.text) <= page_size
    elif (fits := len(contents.blob) <= _MAX_INLINE) and isinstance(part, FilePart) and part.content is not None:
        if media_type.startswith("image/"):
            for real_type, start in _IMAGES.items():  # By its bytes, since the API refuses a wrong label.
                if re.match(start, part.content, re.S):
                    return types.ImageContent(data=contents.blob, mime_type=real_type)
            fits = False  # Some clients show the model an embedded image too.
        elif media_type.startswith("audio/") and is_version_at_least(revision, "2025-03-26"):
            return types.AudioContent(data=contents.blob, mime_type=media_type)
    return types.EmbeddedResource(resource=contents) if fits else _link(part, uri, contents.mime_type, revision)


def _link(part: Part, uri: str, media_type: str | None, revision: str) -> types.ContentBlock:
    name = part.filename or ("data" if isinstance(part, DataPart) else "file")
    if is_version_at_least(revision, "2025-06-18"):
        return types.ResourceLink(name=name, uri=uri, mime_type=media_type)
    return types.TextContent(text=f"[file: {', '.join(filter(None, (name, media_type, uri)))}]")


def resource(part: Part, uri: str) -> types.TextResourceContents | types.BlobResourceContents:
    if isinstance(part, DataPart):
        return types.TextResourceContents(uri=uri, mime_type="application/json", text=exact.dumps(part.data).decode())
    content = (part.content if isinstance(part, FilePart) else None) or b""
    media_type = part.media_type or "application/octet-stream"
    if (
        media_type.lower().startswith(("text/", "image/svg"))
        and (text := content.decode(errors="replace")).encode() == content
    ):
        return types.TextResourceContents(uri=uri, mime_type=media_type, text=text)
    return types.BlobResourceContents(uri=uri, mime_type=media_type, blob=base64.b64encode(content).decode())
