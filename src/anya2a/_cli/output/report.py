"""A card, and doctor's report on its agent."""

from typing import TYPE_CHECKING, Any

from msgspec import Struct, to_builtins

from anya2a._cli.output.text import one_line
from anya2a._client.discovery.doctor import Probe, finding, probe_fields
from anya2a._model.card import Card, Flaw
from anya2a._wire.cards.writer import write_card

if TYPE_CHECKING:
    from anya2a._backends.replica import Health

_SPEAKS = {True: "yes", False: "no", None: "unknown"}
_TIMINGS = {"card": "discovery", "firstText": "first text", "turn": "whole turn"}


class Report(Struct):
    card: Card | None = None
    card_url: str | None = None
    probes: tuple[Probe, ...] = ()
    replicas: "list[Health]" = []
    flaws: list[Flaw] = []
    errors: list[dict[str, str]] = []
    timings: dict[str, float] = {}
    sent: dict[str, Any] = {}
    status: int = 0

    def fail(self, problem: str, fix: str, status: int) -> None:
        self.errors.insert(0, {"level": "error", "problem": problem, "fix": fix})
        self.status = status

    def as_object(self) -> dict[str, Any]:
        return {
            "ok": self.status == 0,
            "card": self.card and write_card(self.card, "1.0"),
            "cardUrl": self.card_url,
            "dialects": [probe_fields(probe) for probe in self.probes],
            "findings": [*self.errors, *map(finding, self.flaws)],
            "timings": {name: round(seconds * 1000, 1) for name, seconds in self.timings.items()},
            "sent": self.sent or None,
            **({"replicas": to_builtins(self.replicas)} if self.replicas else {}),
        }

    def lines(self) -> list[str]:
        lines, fields = [], self.as_object()
        if self.replicas:
            lines += ["", "The replicas:"]
            lines += [f"  {'up' if each.up else 'down':<6}{each.address}" for each in self.replicas]
        if self.card:
            lines += ["", f"The card, from {self.card_url}:" if self.card_url else "The card:"]
            lines += [f"  {line}".rstrip() for line in card_lines(self.card)]
        if self.probes:
            lines += ["", "What it really speaks:"]
        for probe in self.probes:
            speaks, claim = _SPEAKS[probe.speaks], "claimed" if probe.claimed else ""
            lines += [f"  {probe.dialect:<12}{speaks:<9}{claim:<9}{probe.seconds * 1000:8.1f} ms  {probe.url}"]
        if any(probe.speaks is None for probe in self.probes):
            lines += ["  Where it is unknown, only a message could tell."]
        if sent := self.sent:
            how, text = f" in {sent['dialect']}" if "dialect" in sent else "", one_line(sent["text"], 200)
            lines += ["", f"The message{how}: {sent['state']}, {sent['pieces']} piece(s): {text}"]
        if self.timings:
            lines += ["", "Timings: " + ", ".join(f"{_TIMINGS[key]} {ms} ms" for key, ms in fields["timings"].items())]
        for each in fields["findings"]:
            lines += ["", f"{each['level']}: {one_line(each['problem'])}", f"  Fix: {one_line(each['fix'])}"]
        if not fields["findings"]:
            lines += ["", "No flaws found."]
        if not self.sent and not self.status:
            lines += ["", "No message was sent. Add --send TEXT to try one."]
        return lines[1:]


def card_lines(card: Card) -> list[str]:
    offers = {
        "streaming": card.streaming,
        "push notifications": card.push_notifications,
        "extended card": card.extended_card,
    }
    facts = {
        "Provider": [card.organization] if card.organization else [],
        "Interfaces": [
            f"{each.binding} {each.version or '(version not stated)'}  {each.url}" for each in card.interfaces
        ],
        "Offers": [", ".join(name for name, offered in offers.items() if offered) or "plain calls only"],
        "Takes": [", ".join(card.input_modes)],
        "Gives": [", ".join(card.output_modes)],
        "Auth": [f"{name} ({scheme.kind})" for name, scheme in (card.security_schemes or {}).items()],
        "Extensions": [each.uri + (" (required)" if each.required else "") for each in card.extensions],
        "Skills": [f"{skill.id}: {skill.description or skill.name}" for skill in card.skills],
    }
    lines = [one_line(f"{card.name} {card.version}"), card.description, ""]
    for label, values in facts.items():
        lines += [f"{label if index == 0 else '':<12}{one_line(value)}" for index, value in enumerate(values)]
    return lines
