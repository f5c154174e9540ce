"""The decision code of `bench check`, on scripted and on simulated machines."""

from collections import Counter

import pytest

from bench.comparing.confirming import screen_and_confirm
from bench.comparing.runs import compare_runs
from bench.records.comparison import Criteria
from gate_simulation import simulate
from judged_runs import point, run

DEPTHS = (0, 4096, 7680)
BASELINE = [point(decode=tps, depth=d) for tps in (69, 70, 71, 70, 69.5, 70.5, 70) for d in DEPTHS]
CRASH, HOT = {"status": "crashed"}, {"decode": 30, "flags": ["throttled"]}
ERRATIC = {"samples": (1, 1, 9)}


def check(*deepest):
    """The deepest point gives these in turn, and then the last for ever."""
    tries = Counter()

    def measure(points):
        for each in points:
            fields = deepest[min(tries[each.depth], len(deepest) - 1)]
            tries[each.depth] += 1
            yield point(depth=each.depth, **fields if each.depth == DEPTHS[-1] else {})

    after, confirmation = screen_and_confirm(BASELINE, measure, Criteria())
    return compare_runs(run(*BASELINE), run(*after), Criteria(), confirmation), tries


@pytest.mark.parametrize(
    ("deepest", "verdict", "processes"),
    [
        ([{}], "unchanged", 1),
        ([{"decode": 64}], "regressed", 8),
        ([{"decode": 20}], "regressed", 3),
        ([{"decode": 64}, {}], "unchanged", 2),
        ([{"decode": 20}, {}], "unchanged", 8),
        ([{"decode": 90}], "improved", 1),
        ([CRASH], "regressed", 2),
        ([CRASH, {}], "inconclusive", 2),
        ([HOT], "inconclusive", 2),
        ([ERRATIC], "inconclusive", 2),
        ([ERRATIC, {}], "unchanged", 2),
        ([HOT, {}], "unchanged", 2),
    ],
)
def test_only_a_suspect_gets_more_processes(deepest, verdict, processes):
    found, tries = check(*deepest)
    assert [each.verdict for each in found.points] == ["unchanged", "unchanged", verdict]
    assert [tries[depth] for depth in DEPTHS] == [1, 1, processes]


def test_the_screening_process_is_left_out_of_a_confirmed_estimate():
    decode = check({"decode": 35}, {"decode": 63})[0].points[-1].figures[1]
    assert (decode.processes, decode.after) == ((7, 7), pytest.approx(63))


@pytest.mark.parametrize("shared", [False, True], ids=["own luck", "shared luck"])
def test_a_simulated_machine_gets_few_false_alarms_and_loses_few_slowdowns(shared):
    clean, slowed = simulate(300, 0, shared), simulate(200, 0.15, shared)
    assert clean.verdicts["regressed"] <= 0.02
    assert clean.verdicts["inconclusive"] <= 0.05
    assert clean.sweeps <= 2.5
    assert slowed.found >= 0.95
