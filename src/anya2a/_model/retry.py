"""A policy for trying again."""

from msgspec import Struct

from anya2a._model.errors import UsageError


class Retry(Struct, frozen=True, kw_only=True):
    """A retry policy. Reads are retried; a message is sent again only if the agent cannot have accepted it."""

    #: Attempts after the first.
    count: int = 3
    #: Seconds before the first retry. Each later wait is twice the last, up to `longest_delay`.
    first_delay: float = 0.25
    longest_delay: float = 8.0
    #: Up to this share of each wait is added at random.
    jitter: float = 0.25
    #: Also send a message again after a broken connection, 502 or 504, although the agent may then act twice.
    resend: bool = False

    def __post_init__(self) -> None:
        numbers = (self.count, self.first_delay, self.longest_delay, self.jitter)
        if not all(isinstance(number, int | float) and 0 <= number < 1e9 for number in numbers) or self.jitter > 1:
            raise UsageError("A retry's count and delays must be numbers, 0 or more, and its jitter from 0 to 1.")


def backoff(policy: Retry, retries_so_far: int, chance: float) -> float:
    """Seconds to wait. `chance` is a random number from 0 to 1."""
    base = min(policy.first_delay * 2.0 ** min(retries_so_far, 64), policy.longest_delay)
    return base * (1 + policy.jitter * chance)
