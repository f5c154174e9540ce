"""Runs as pandas frames."""

from collections.abc import Sequence

import pandas as pd

from bench.records.point import Point
from bench.records.run import Run
from bench.records.telemetry import Reading


def points_frame(runs: Sequence[Run]) -> pd.DataFrame:
    rows = [{"run_id": run.run_id, **point.model_dump()} for run in runs for point in run.points]
    return pd.DataFrame(rows, columns=["run_id", *Point.model_fields, *Point.model_computed_fields])


def telemetry_frame(readings: Sequence[Reading]) -> pd.DataFrame:
    return pd.DataFrame(map(dict, readings), columns=list(Reading.model_fields))
