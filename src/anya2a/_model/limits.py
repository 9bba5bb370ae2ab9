"""The stated limits. docs/security.md lists them for users."""

MIB = 1024 * 1024

#: One request to the gateway. It fits a 20 MB file in base64.
MAX_REQUEST = 32 * MIB

#: All that an agent says in one turn. A task may echo the request in its history and answer in kind.
MAX_REPLY = 128 * MIB

#: An agent card. Kibana's lists every tool as a skill.
MAX_CARD = 4 * MIB

#: Levels of JSON in a request. Protobuf, which most agents parse with, also stops at 100.
MAX_DEPTH = 100

#: Levels of JSON in a reply, which wraps the request's content in a task.
MAX_REPLY_DEPTH = MAX_DEPTH + 20

#: Agents that one request may pass through. A chain of three coding agents, each behind a gateway, takes six.
MAX_HOPS = 8

#: Webhooks on one task.
MAX_WEBHOOKS = 10

#: Characters in an id that a caller chooses. Ids go into indexes and into every streamed event.
MAX_ID = 1024

#: One step's result, as JSON. It is read again at every replay.
MAX_RESULT = 4 * MIB

#: The steps of one turn, and all their results. A replay holds them in memory.
MAX_STEPS = 100_000
MAX_RESULTS = 256 * MIB

#: Times in a row that a durable turn is recovered from a crash without finishing a step.
MAX_RECOVERIES = 5
