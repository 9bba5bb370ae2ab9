"""The main of a framework's client: `client.py TEXT URL...` prints what each of its ways to ask reads from each URL."""

import asyncio
import json
import sys


def run(*ways):
    text, *urls = sys.argv[1:]

    async def read():
        return [{way.__name__: await way(url, text) for way in ways} for url in urls]

    print(json.dumps(asyncio.run(read())))
