"""Hypothesis strategies for the model."""

from hypothesis import strategies as st

from anya2a import Artifact, DataPart, FilePart, Message, State, TextPart
from anya2a._model.task import ArtifactUpdate, Send, Status, StatusUpdate

words = st.text("abc_é", min_size=1, max_size=4)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(words | st.sampled_from(["data", "value"]), inner, max_size=3)
    ),
    max_leaves=5,
)
metadata = st.none() | st.dictionaries(words, json_values, min_size=1, max_size=2)
labels = {"media_type": st.none() | words, "filename": st.none() | words, "metadata": metadata}
plain_text = st.builds(TextPart, st.text("ab ", max_size=4))
parts = st.one_of(
    plain_text,
    st.builds(TextPart, st.text(max_size=8), **labels),
    st.builds(DataPart, json_values, **labels),
    st.builds(FilePart, st.binary(max_size=8), st.none(), **labels),
    st.builds(FilePart, st.none(), words, **labels),
)


def tuples(item, min_size=0):
    return st.lists(item, min_size=min_size, max_size=3).map(tuple)


messages = st.builds(
    Message,
    tuples(parts, 1),
    st.sampled_from(["user", "agent"]),
    words,
    st.none(),
    st.none(),
    tuples(words),
    tuples(words),
    metadata,
)
artifacts = st.builds(
    Artifact, st.sampled_from("xy"), tuples(plain_text | parts, 1), st.none() | words, st.none(), st.just(()), metadata
)
statuses = st.builds(Status, st.sampled_from([State.WORKING] * 8 + list(State)), st.none() | messages, st.none())
log_events = st.lists(
    st.one_of(
        st.builds(ArtifactUpdate, artifacts, st.booleans(), metadata=st.none()),
        st.builds(StatusUpdate, statuses, metadata),
        messages.map(Send),
        messages,
    ),
    max_size=10,
)
