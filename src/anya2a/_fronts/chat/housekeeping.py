"""The prompts that chat apps send for their own use, such as for a title. They are answered here, by no agent.

Nothing else in a request tells them from a person's message, so they are known by the shape of the default prompts of
Open WebUI 0.12 and LibreChat. None of them comes with an earlier reply.
"""

import re
from collections.abc import Sequence

from anya2a._fronts.chat.history import Said
from anya2a._model import exact

#: The apps ask for a title of about five.
_TITLE_WORDS = 6


def housekeeping_reply(said: Sequence[Said], *, as_json: bool) -> str | None:
    if any(each.role == "assistant" for each in said):
        return None
    system = "\n".join(each.text for each in said if each.is_system)
    text = next(each.text for each in reversed(said) if not each.is_system)
    task, _, quoted = text.partition("<chat_history>")
    if task.startswith("### Task:") and "<context>" not in task:  # With that tag, it is retrieved text and a message.
        if "### Messages Being Compacted:" in task:
            return ""  # The app then makes its own summary.
        asked = re.findall(r"^USER: (.*)", quoted, re.MULTILINE) or [""]
        replies = {"title": _title(asked[0]), "queries": asked[-1:], "prompt": asked[-1], "text": ""}
        if quoted and (key := re.search(r'\{\s*"(\w+)":', task)):
            return exact.dumps({key[1]: replies.get(key[1], [])}).decode()
    task, _, quoted = text.partition("\nUser: ")
    if "\nAI: " in quoted and "title" in task and re.search(r"5.words?.or.less", task):
        title = _title(quoted.partition("\nAI: ")[0])
        return exact.dumps({"language": "", "title": title}).decode() if as_json else title
    chooses_tools = (
        "Available Tools:" in system and '"tool_calls"' in system and text.startswith(("Query:", "History:"))
    )
    if chooses_tools or ("memory reviewer" in system and '{"operations"' in text):
        return '{"tool_calls":[],"operations":[]}'
    return "" if re.match(r"Your task [^\n]{,80}facial expression[^\n]*\s+Message: ```", text) else None


def _title(message: str) -> str:
    return " ".join(message[:80].split()[:_TITLE_WORDS])
