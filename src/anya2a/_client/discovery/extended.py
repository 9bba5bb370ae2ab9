"""The card that an agent shows to callers that have signed in."""

import logging

from anya2a._client.calls.link import Link
from anya2a._client.discovery.cards import checked_card
from anya2a._client.http.addresses import shown
from anya2a._model import exact
from anya2a._model.card import Card, filter_skills
from anya2a._model.errors import Error
from anya2a._model.limits import MAX_CARD
from anya2a._wire.call import Call, Op
from anya2a._wire.cards.writer import OLD_EXTENDED_CARD

logger = logging.getLogger("anya2a.cards")


async def extended_card(link: Link) -> Card:
    """The public card, if the agent claims no other or will not give it."""
    public, options = await link.card(), link.options
    if not public.extended_card:
        return public
    try:
        card = options.preset.card(checked_card(await _fetch(link), options.trusted_keys, "The extended card"))
    except Error as error:
        logger.warning("No extended card from %s: %s", shown(link.http.url), error)
        return public
    return filter_skills(card, options.allow_skills, options.block_skills)


async def _fetch(link: Link) -> bytes:
    route, patience = await link.best_route(), link.options.patience
    if route.dialect.name == "0.2":  # It has no method for this.
        url = route.url.with_path(route.url.raw_path.rpartition("/")[0] + OLD_EXTENDED_CARD, encoded=True)
        response = await link.http.request(
            "GET", url, {"Accept": "application/json"}, None, is_read=True, wait=patience
        )
        if response.status == 200:
            return await response.read_all(patience, MAX_CARD)
        response.close()
    return exact.dumps(await link.call(Call(Op.EXTENDED_CARD), dict))
