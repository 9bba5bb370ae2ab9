"""A question's id, which lets an answer say which question it is for.

A2A has no field for it, so it is in the metadata of the status that asks and of the message that answers.
"""

from anya2a._model.content import OWN_KEY, Metadata


def question_in(metadata: Metadata | None) -> str | None:
    match metadata:
        case {"anya2a": {"question": str(question) | int(question)}}:
            return str(question)
    return None


def with_question(metadata: Metadata | None, question: str | None) -> Metadata | None:
    """The metadata, naming this question or none."""
    rest = dict(metadata or ())
    own = rest.pop(OWN_KEY, None)
    own = {key: value for key, value in own.items() if key != "question"} if isinstance(own, dict) else {}
    own |= {"question": question} if question else {}
    return (rest | {OWN_KEY: own} if own else rest) or None
