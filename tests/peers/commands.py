"""The loop that lets a test drive a client. `js/commands.js` is the same loop.

A line of input is {"op", "url", "params"}, with params in the client's own dialect. The output is a line
{"result"} for each thing that the client returns, as the client parsed it, then {"end"} or {"error"}.
"""

import asyncio
import json
import sys
import traceback


def obey(call, describe=lambda error: type(error).__name__):
    async def run(command):
        try:
            async for result in call(**command):
                print(json.dumps({"result": result}), flush=True)
        except Exception as error:
            return {"error": describe(error), "detail": traceback.format_exc()}
        return {"end": True}

    for line in sys.stdin:
        print(json.dumps(asyncio.run(run(json.loads(line)))), flush=True)
