"""What `serve` says of its setup when it starts."""

import pytest

from tests.support.configs import configure, scripted
from tests.support.hubs import SCRIPTED
from tests.support.processes import Gateway, eventually


def banner(gateway):
    eventually(lambda: "The console is at" in gateway.output)
    return gateway.output


def test_it_says_that_there_is_no_config_and_no_auth(tmp_path):
    with Gateway(tmp_path, SCRIPTED) as gateway:
        assert "\nThere is no config file, and auth is off.\n" in banner(gateway)


@pytest.mark.parametrize("arguments", [[], [SCRIPTED, "--workers", "2"]])
def test_it_names_the_config_that_was_found_and_the_kind_of_auth(tmp_path, arguments):
    (folder := tmp_path / ".config/anya2a").mkdir(parents=True)
    configure(folder, scripted(), auth={"apiKeys": True})
    with Gateway(tmp_path, *arguments, env={"XDG_CONFIG_HOME": str(folder.parent)}) as gateway:
        assert f"\nThe config is {folder / 'agents.json'}, and auth is on, with API keys.\n" in banner(gateway)
