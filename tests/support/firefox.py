"""Real Firefox, driven through Marionette, its own protocol for WebDriver. Playwright drives only its own builds."""

import itertools
import json
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

from tests.support.processes import eventually, free_port, missing, scratch_env
from tests.support.quick import announce_process

#: WebDriver's code for the key.
ENTER = "\ue007"
_SECONDS = 60


class DriverError(Exception):
    pass


def _preferences(port):
    """Whatever is not for loopback goes to a proxy where nothing listens, so no service of Mozilla's is reached."""
    proxy = {"type": 1, "failover_direct": False, "socks": "127.0.0.1", "socks_port": free_port()}
    proxy |= {"socks_remote_dns": True, "socks5_remote_dns": True, "allow_bypass": False}
    off = (
        "app.normandy.enabled app.update.auto browser.region.update.enabled browser.safebrowsing.malware.enabled"
        " browser.safebrowsing.phishing.enabled browser.newtabpage.enabled datareporting.healthreport.uploadEnabled"
        " datareporting.policy.dataSubmissionEnabled datareporting.usage.uploadEnabled dom.push.connection.enabled"
        " extensions.update.enabled network.captive-portal-service.enabled network.connectivity-service.enabled"
        " toolkit.telemetry.enabled toolkit.telemetry.unified fission.autostart dom.ipc.processPrelaunch.enabled"
    )
    return {
        "marionette.port": port,
        "network.dns.disabled": True,
        "network.trr.mode": 5,
        **{f"network.proxy.{name}": value for name, value in proxy.items()},
        **dict.fromkeys(off.split(), False),
    }


@contextmanager
def firefox(home):
    announce_process()
    program = shutil.which("firefox-esr") or shutil.which("firefox") or missing("firefox-esr or firefox on PATH")
    port = free_port()
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in _preferences(port).items()]
    (home / "user.js").write_text("\n".join(lines))

    def connected():
        assert process.poll() is None, (home / "output.log").read_text()
        with suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port), 2 * _SECONDS)

    command = [program, "--headless", "--marionette", "--no-remote", "--profile", home]
    env = scratch_env(home, MOZ_CRASHREPORTER_DISABLE="1")
    with (home / "output.log").open("wb") as log, subprocess.Popen(command, env=env, stdout=log, stderr=log) as process:
        try:
            with eventually(connected, 120, "the start of Firefox") as link, link.makefile("rwb") as stream:
                yield Window(stream)
        finally:
            process.kill()


class Window:
    """Clicks and keys are the browser's own events. An element is named by a selector and some of its text."""

    def __init__(self, stream):
        self._stream, self._numbers = stream, itertools.count()
        self._read()
        self._call("NewSession")

    def visit(self, url):
        self._call("Navigate", url=url)

    def reload(self):
        self._call("Refresh")

    def run(self, script, *arguments):
        return self._call("ExecuteScript", script=script, args=arguments)["value"]

    def find(self, selector, text=""):
        """Waits until it is shown."""
        script = """return [...document.querySelectorAll(arguments[0])]
          .find((each) => each.checkVisibility() && each.textContent.includes(arguments[1]))"""
        [element] = eventually(lambda: self.run(script, selector, text), _SECONDS, f"{selector} {text!r}").values()
        return element

    def click(self, selector, text=""):
        def clicked():
            with suppress(DriverError):  # It has just been replaced, or does not take clicks yet.
                return self._call("ElementClick", id=self.find(selector, text))

        eventually(clicked, _SECONDS, f"a click on {selector} {text!r}")

    def type(self, selector, keys):
        self._call("ElementSendKeys", id=self.find(selector), text=keys)

    def _call(self, command, **parameters):
        body = json.dumps([0, next(self._numbers), f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(body), body))
        self._stream.flush()
        _, _, error, result = self._read()
        if error:
            raise DriverError(error["message"])
        return result

    def _read(self):
        length = b""
        while (digit := self._stream.read(1)).isdigit():
            length += digit
        return json.loads(self._stream.read(int(length)))
