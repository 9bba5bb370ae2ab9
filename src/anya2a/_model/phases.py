"""A task's phase, and the moves between phases.

The A2A state is what callers are shown. The phase is what the hub may do next, and is stored beside it. Only the
process that holds a task, or is claiming it in the same transaction, makes a move.

    queued ──START──► running ──END──► ended
      ▲                │   ▲
    ANSWER           WAIT  CONTINUE          END also leads from queued and from suspended.
      │                ▼   │
      └────────────── suspended
"""

from enum import Enum, StrEnum, auto


class Phase(StrEnum):
    #: A message is accepted, and no agent has seen it. Any process that has the agent may safely start it.
    QUEUED = "queued"
    #: The agent may have acted on the message, so it is never started again. A durable turn is replayed.
    RUNNING = "running"
    #: It waits for an answer or, if it is durable, for a time or a child. It has a holder while its code is in memory.
    SUSPENDED = "suspended"
    ENDED = "ended"


class Move(Enum):
    START = auto()
    WAIT = auto()
    #: An answer begins a new turn.
    ANSWER = auto()
    #: The code that waited goes on, with what it waited for or without.
    CONTINUE = auto()
    END = auto()


MOVES: dict[Phase, dict[Move, Phase]] = {
    Phase.QUEUED: {Move.START: Phase.RUNNING, Move.END: Phase.ENDED},
    Phase.RUNNING: {Move.WAIT: Phase.SUSPENDED, Move.END: Phase.ENDED},
    Phase.SUSPENDED: {Move.ANSWER: Phase.QUEUED, Move.CONTINUE: Phase.RUNNING, Move.END: Phase.ENDED},
    Phase.ENDED: {},
}


def after(phase: Phase, move: Move) -> Phase:
    """Raises KeyError for a move that the table lacks, which is a bug in the hub."""
    return MOVES[phase][move]
