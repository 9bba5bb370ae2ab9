"""The gateway is killed in the middle of an answer, and no task is lost, cut short or run twice.

The agent counts to 300. The gateway dies at 100, misses the next hundred, and comes back to follow the last.
"""

from contextlib import suppress

import pytest

from tests.interop.callers import Seen
from tests.support.peers import ClientError, PeerAgent, numbers
from tests.support.processes import Gateway, eventually

FOUR_GENERATIONS = ["a2a-min", "py-0.2", "py-0.3", "py-1.0"]


class Call:
    """One client's task, from its first stream to its end."""

    def __init__(self, client, url, agent):
        self.client, self.url, self.agent = client, url, agent
        self.count = agent.count(300, stops=[100, 200])
        self.stream = client.stream(url, self.count.text)
        self.seen = Seen()

    def get(self):
        return self.client.get(self.url, self.seen.id)

    def see_the_first_hundred(self):
        self.seen.read(self.stream, until=numbers(100))
        assert (self.seen.state, self.seen.text) == ("working", numbers(100))

    def lose_the_stream(self):
        with suppress(ClientError):
            self.seen.read(self.stream)
        assert (self.seen.state, self.seen.text) == ("working", numbers(100))
        self.count.go_on_from(100)

    def see_the_rest(self):
        if self.client.version in ("0.1", "0.2"):  # These clients cannot resubscribe.
            eventually(lambda: len(self.get().text) >= len(numbers(200)), what="the takeover")
            self.count.go_on_from(200)
            eventually(lambda: self.get().state != "working", what="the end of the task")
        else:
            subscription = self.client.subscribe(self.url, self.seen.id)
            self.seen.read(subscription, until=numbers(200))
            self.count.go_on_from(200)
            self.seen.read(subscription)
            assert (self.seen.state, self.seen.text) == ("completed", numbers(300))
        task = self.get()
        assert (task.state, task.text) == ("completed", numbers(300))
        assert self.agent.times_heard(self.count.text) == 1


def survive_a_kill(gateway, calls):
    for call in calls:
        call.see_the_first_hundred()
    gateway.kill()
    for call in calls:
        call.lose_the_stream()
    gateway.start()
    for call in calls:
        call.see_the_rest()


def test_clients_of_four_generations_get_their_whole_answers(callers, tmp_path):
    with PeerAgent("py-1.0", tmp_path) as agent, Gateway(tmp_path, agent.url) as gateway:
        survive_a_kill(gateway, [Call(callers(name), gateway.url, agent) for name in FOUR_GENERATIONS])


@pytest.mark.parametrize(
    "name", [*(pytest.param(each, marks=pytest.mark.heavy) for each in ("py-0.3", "js-0.3")), "js-1.0"]
)
def test_an_agent_on_another_sdk_is_picked_up_too(callers, name, tmp_path):
    with PeerAgent(name, tmp_path) as agent, Gateway(tmp_path, agent.url) as gateway:
        survive_a_kill(gateway, [Call(callers(client), gateway.url, agent) for client in ("a2a-min", "py-1.0")])
