"""The flags that several commands have."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path, readable=False)

config = click.option("--config", type=PATH, metavar="FILE", help="agents.json or agents.toml. [env: ANYA2A_CONFIG]")
db = click.option("--db", metavar="PATH|URL", help="The log: a SQLite file or PostgreSQL. [env: ANYA2A_DB]")
#: Every command takes --config and --db, so that a script can add them to any.
unused_config = click.option("--config", hidden=True, expose_value=False)
unused_db = click.option("--db", hidden=True, expose_value=False)

json = click.option("--json", is_flag=True, help="Print JSON.")
allow_http = click.option("--allow-http", is_flag=True, help="Allow http:// to another machine.")
context = click.option("--context", metavar="ID", help="The conversation.")
save = click.option("--save", type=PATH, metavar="DIR", help="Save the files in the answer into this folder.")
