"""Records of the tools that a graph's nodes begin, and of the tokens that their models use.

LangGraph runs a node that was cut off again from its top, and has no seam that could give a tool's stored result. But
it says when a tool begins, so the caller can be asked before one runs twice.
"""

import re
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult

from anya2a._backends.frameworks.questions import tool_use
from anya2a._backends.frameworks.records import Records
from anya2a._backends.frameworks.text import as_content
from anya2a._model.approval import ToolUse
from anya2a._model.usage import Usage, added
from anya2a._tools.forms import CHILD

#: Seconds that a tool waits for its record to be committed. It then fails, and has not run.
_COMMIT_WAIT = 60
_ERROR = "__error__"


class GraphCalls(BaseCallbackHandler):
    """For one run of the graph, over all its attempts."""

    raise_error = True

    def __init__(self, records: Records, run: int, task_id: str) -> None:
        self._records, self._run, self._task_id = records, run, task_id

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **details: Any) -> None:
        metadata = details.get("metadata") or {}
        if CHILD not in metadata:
            arguments = as_content(details.get("inputs") or input_str)
            node = metadata.get("langgraph_checkpoint_ns", "")
            self._records.add({"run": self._run, "tool": serialized["name"], "input": arguments, "node": node})
            self._records.wait(_COMMIT_WAIT)

    def on_llm_end(self, response: LLMResult, **details: Any) -> None:
        for choices in response.generations:
            if choices and (usage := getattr(getattr(choices[0], "message", None), "usage_metadata", None)):
                counts = {name: usage[name] for name in ("input_tokens", "output_tokens")}
                self._records.add({"run": self._run, "usage": counts, "of": self._task_id})

    def usage(self) -> Usage:
        total: Usage = {}
        for record in self._records.all:
            if "usage" in record and (record["run"], record["of"]) == (self._run, self._task_id):
                total = added(total, record["usage"])
        return total

    def cut_off(self) -> list[ToolUse]:
        """The tools that began in a node which then neither ended nor asked anything."""
        begun: list[dict[str, Any]] = []
        for record in self._records.all:
            if "tool" in record and record["run"] == self._run:
                begun.append(record)
            elif "writes" in record and all(channel != _ERROR for channel, _ in record["writes"]):
                begun = [each for each in begun if record["task"] not in re.split("[:|]", each["node"])]
        return [tool_use("", each["tool"], each["input"]) for each in begun]
