"""A character that a language model plays.

The log stores this struct as JSON, so its field names are part of the database format. Accounts write it, so it
has no room for a URL, a variable's name or a command.
"""

import re
from typing import Annotated

from msgspec import Meta, Struct

from anya2a._model.card import Card, Skill

#: The provider of the personas that are made at run time.
PROVIDER = "personas"
#: How one of those is named: by its minted id, with or without the provider.
ID = re.compile(rf"(?:{PROVIDER}[/~])?([0-9a-f-]{{36}})")

Name = Annotated[str, Meta(min_length=1, max_length=300)]
Description = Annotated[str, Meta(max_length=2000)]
Instructions = Annotated[str, Meta(max_length=100_000)]


class PersonaSkill(Struct, frozen=True, forbid_unknown_fields=True):
    id: Name
    name: Annotated[str, Meta(max_length=300)] = ""
    description: Description = ""


Skills = Annotated[list[PersonaSkill], Meta(max_length=50)]
Tools = Annotated[list[Name], Meta(max_length=50)]


class Persona(Struct, frozen=True, forbid_unknown_fields=True):
    name: Name
    description: Description = ""
    instructions: Instructions = ""
    #: The name of one of the operator's models.
    model: str = ""
    skills: Skills = []
    #: The ids of the agents that it may call.
    tools: Tools = []

    def card(self) -> Card:
        description = self.description or f"Talk with {self.name}."
        skills = [
            Skill(each.id, each.name or each.id, each.description or description, (each.id,))
            for each in self.skills or [PersonaSkill("chat", "Chat")]
        ]
        return Card(self.name, description, "1.0.0", tuple(skills), streaming=True)
