from pathlib import Path

import pytest

from journal import Journal, OutOfTimeError
from verdicts import median_interval, ratio_verdict


def test_the_median_s_interval_matches_the_sign_test_tables():
    assert median_interval(range(1, 21)) == (6, 15)
    assert median_interval(range(1, 7)) == (1, 6)
    assert median_interval(range(1, 6)) is None


def test_a_ratio_outside_its_tolerance_misses():
    assert ratio_verdict("", [0.98, 0.99, 1.5], 0.03).met
    assert not ratio_verdict("", [0.95, 0.96, 1.0], 0.03).met


def test_a_journal_out_of_time_gives_finished_steps_and_starts_no_others():
    Journal(Path("steps.json")).step("first", lambda: 1)
    late = Journal(Path("steps.json"), start_steps_for_s=-1)
    assert late.step("first", lambda: 2) == 1
    with pytest.raises(OutOfTimeError):
        late.step("second", lambda: 2)
