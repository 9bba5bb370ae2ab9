"""The flags that every group of commands has."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="agents.json or agents.toml. [env: ANYA2A_CONFIG]")]
Db = Annotated[
    str | None, typer.Option(metavar="PATH|URL", help="The log: a SQLite file or PostgreSQL. [env: ANYA2A_DB]")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
