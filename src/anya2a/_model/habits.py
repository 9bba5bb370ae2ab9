"""The habits of agents that are read around, each with the fix for the agent's author."""

from anya2a._model.card import Flaw

_STREAM = "Send the pieces as artifact updates with one artifactId, and append set on all but the first."
_SNAPSHOTS = "Send only what is new, as artifact updates with one artifactId and append set on all but the first."

IN_MESSAGES = Flaw("Its answer is only in working statuses or in its history.", "Put the answer in an artifact.")
TOKENS = Flaw("It streams its answer as statuses or messages.", _STREAM)
SNAPSHOTS = Flaw("Its messages repeat the text so far.", _SNAPSHOTS)
SNAPSHOT_IDS = Flaw("It repeats the text so far, under a new artifact id each time.", _SNAPSHOTS)
CHUNK_IDS = Flaw("Each piece of its answer is an artifact of its own.", _STREAM)
NO_APPEND = Flaw(
    "A piece of its answer lacks append, so it would replace those before it.",
    "Set append to true on every piece but the first.",
)
REPEATED = Flaw("It gives its answer twice, under two artifact ids.", "Send it once, or again under the same id.")
REWRITTEN = Flaw(
    "It replaces text that it has streamed, which a pipe or a speaker cannot take back.",
    "Stream only text that stays in the answer. Report anything else in working statuses, a whole sentence in each.",
    minor=True,
)
REASONING = Flaw(
    "Its artifacts hold reasoning, which callers that do not know its mark show as the answer.",
    "Send reasoning in working statuses, with the same mark.",
    minor=True,
)
ECHO = Flaw("A status repeats the user's message.", "Leave that message to the task's history.", minor=True)
BARE_PAUSE = Flaw(
    "Its question is only in working statuses or in its history.",
    "Put the question in the message of the status that pauses the task.",
)
LATE = Flaw("It said that it was done before it had sent its answer.", "Send the status that ends the task last.")
FRAMING = Flaw(
    "Its stream is not well-formed server-sent events.",
    "Send text/event-stream, with `data: ` once before each event and a blank line after it.",
)
NO_ANSWER = Flaw("It completed the task with no answer.", "Put the answer in an artifact, or fail the task.")
