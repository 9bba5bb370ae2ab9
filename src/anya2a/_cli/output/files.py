"""Save an agent's file inside one folder, whatever the agent calls it, and over nothing that is there."""

import itertools
import mimetypes
import re
from pathlib import Path

from anya2a._model.content import FilePart
from anya2a._model.errors import UsageError

_NOT_IN_A_NAME = re.compile(r'[<>:"|?*\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]')
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")
#: File systems allow 255, and a number may be added.
_MAX_NAME_BYTES = 200


def save_file(part: FilePart, folder: Path) -> Path:
    name = Path(_file_name(part))
    path, numbers = folder / name, itertools.count(2)
    while True:
        try:
            with path.open("xb") as file:  # Which also refuses to follow a link.
                file.write(part.content or b"")
            return path
        except FileExistsError:
            path = folder / f"{name.stem}-{next(numbers)}{name.suffix}"
        except OSError as error:
            raise UsageError(f"Cannot save {path}: {error.strerror}. The file is still in the log.") from error


def _file_name(part: FilePart) -> str:
    name = _NOT_IN_A_NAME.sub("_", re.split(r"[/\\]", part.filename or "")[-1]).strip(" .").lstrip("-")
    name = name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").lstrip(" .-")
    if not name:
        return "file" + (mimetypes.guess_extension(part.media_type or "") or "")
    return f"_{name}" if _WINDOWS_DEVICE.fullmatch(name) else name
