"""Agents for tests of groups and of the audit trail."""

import anya2a


def who(turn):
    return {"owner": turn.owner, "groups": turn.groups}


async def deploy(turn):
    answer = await turn.ask("May I?", {"approval": {"tool": "deploy", "title": "Deploy"}})
    return answer.text


@anya2a.durable
async def delegate(turn):
    name, _, text = turn.text.partition(" ")
    await turn.step(str, text)
    await turn.save({"said": text}, context={"said": text})
    try:
        return (await turn.call(name, text)).text
    except anya2a.UsageError:
        return "not allowed"


def broken(turn):
    raise KeyError("in-the-traceback")
