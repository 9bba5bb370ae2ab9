"""Results as Markdown. A figure is the median of its rounds, with their least and greatest in brackets."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from benchmarks.results import OURS, Comparison, Goal, Limit, Result, Unit, figure

Row = Sequence[str]


def sections(results: Sequence[Result]) -> list[str]:
    compared = [each for each in results if isinstance(each, Comparison)]
    goals = [_goal(each, goal) for each in compared for goal in each.goals]
    limits = [_limit(each, limit) for each in results for limit in each.limits]
    peers = [row for each in compared for row in _compared(each)]
    others = [row for each in results if not isinstance(each, Comparison) for row in _alone(each)]
    notes = [f"- {each.title}: no row for {name}, as {why}." for each in compared for name, why in each.absent.items()]
    found = [
        _table(["measure", "against", "anya2a, times less", "must reach", "aim"], goals),
        _table(["measure", "case", "against", "times as much", "at most", "aim"], limits),
        _table(["measure", "contender", "median (min to max)", "anya2a costs"], peers),
        "\n".join(notes),
        _table(["measure", "case", "median (min to max)", "target"], others),
    ]
    return [section for section in found if section]


def _table(head: Row, rows: Sequence[Row]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows]) if rows else ""


def _goal(result: Comparison, goal: Goal) -> Row:
    if (rival := result.best(goal.rivals)) is None:
        return [result.title, " and ".join(goal.rivals), "not measured", f"{goal.must:g}", f"{goal.aim or ''}"]
    ratios = result.ratios(rival, OURS)
    beaten = "".join(f", which beats {other}" for other in goal.rivals if other != rival)
    aim = f"{goal.aim:g}: {'met' if median(ratios) >= goal.aim else 'not met'}" if goal.aim else ""
    return [result.title, rival + beaten, _ratio(ratios), f"{goal.must:g}: {_met(median(ratios) >= goal.must)}", aim]


def _limit(result: Result, limit: Limit) -> Row:
    ratios = result.ratios(limit.row, limit.baseline)
    most = f"{limit.most:g}: {_met(median(ratios) <= limit.most)}"
    aim = f"{limit.aim:g}: {'met' if median(ratios) <= limit.aim else 'not met'}" if limit.aim else ""
    return [result.title, limit.row, limit.baseline, _ratio(ratios), most, aim]


def _compared(result: Comparison) -> Iterator[Row]:
    for index, (name, samples) in enumerate(result.samples.items()):
        yield ["" if index else result.title, name, _figures(samples, result.unit), _versus(result, name)]


def _versus(result: Comparison, rival: str) -> str:
    if rival == OURS or min(*result.samples[rival], *result.samples[OURS]) <= 0:
        return ""
    less = result.ratios(rival, OURS)
    return _ratio(less, " times less") if median(less) >= 1 else _ratio(result.ratios(OURS, rival), " times **more**")


def _alone(result: Result) -> Iterator[Row]:
    ceilings = dict(result.ceilings)
    for index, (name, samples) in enumerate(result.samples.items()):
        most, unit = ceilings.get(name), result.unit
        verdict = f"at most {most:g} {unit.name}: {_met(median(samples) <= most * unit.size)}" if most else ""
        yield ["" if index else result.title, name, _figures(samples, unit), verdict]


def _met(met: bool) -> str:
    return "met" if met else "**missed**"


def _figures(samples: Sequence[float], unit: Unit) -> str:
    return unit.show(median(samples)) + _spread(sample / unit.size for sample in samples)


def _ratio(ratios: Sequence[float], words: str = "") -> str:
    return figure(median(ratios)) + words + _spread(ratios)


def _spread(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return f" ({figure(ordered[0])} to {figure(ordered[-1])})" if len(ordered) > 1 else ""
