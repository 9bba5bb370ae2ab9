"""`tools`."""

import asyncio
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from anya2a._cli.output.text import write_json
from anya2a._tools.skills import checked_format
from anya2a._wiring.toolset import Toolset


def run(agents: list[str], format: str, allow_http: bool, config: Path | None) -> None:
    checked_format(format)

    async def describe(db: Path) -> list[dict[str, Any]]:
        async with Toolset(*agents, config=config, db=db, allow_http=allow_http) as toolset:
            return toolset.definitions(format)

    # A scratch log, so that looking at cards takes over no one's tasks.
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        definitions = asyncio.run(describe(Path(folder) / "tools.db"))
    write_json(definitions)
