"""What an operator does to a gateway: reloads it and reads its metrics."""

import signal
from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from tests.support.caller import open_url
from tests.support.processes import eventually


def reload(gateway):
    """What the gateway logs for one SIGHUP."""
    before = len(gateway.output)
    gateway.process.send_signal(signal.SIGHUP)
    eventually(lambda: "reloaded" in gateway.output[before:], what="a reload")
    return gateway.output[before:]


class Scrape:
    """Called with a sample's name and some labels, it gives the sum of the samples that match."""

    def __init__(self, gateway, headers=None):
        connection, response = open_url(f"{gateway.url}metrics", headers=headers)
        with closing(connection):
            assert response.status == 200
            self.text = response.read().decode()
        self.samples = [sample for family in text_string_to_metric_families(self.text) for sample in family.samples]

    def __call__(self, name, **labels):
        return sum(each.value for each in self.samples if each.name == name and labels.items() <= each.labels.items())
