"""The CSV tables of a measurement."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tracker.errors import InputError
from tracker.outputs.measuring.counting import get_directions
from tracker.outputs.measuring.flights import check_gravity
from tracker.outputs.measuring.measurement import Measurement
from tracker.outputs.measuring.motion import Motion
from tracker.outputs.measuring.parabola import MIN_PARABOLA_FRAMES, ParabolaFit
from tracker.outputs.measuring.relations import Relation
from tracker.outputs.tables import Cell
from tracker.project.track import STATES
from tracker.tracking.result import State

type Rows = Iterator[tuple[Cell, ...]]

_ROWS_PER_BATCH = 20_000


class Table(NamedTuple):
    header: list[str]
    rows: Rows


class TableSpec(NamedTuple):
    """The definition of one table.

    Attributes:
        columns: The column names, separated by spaces.
        generate_rows: Yields the rows for a measurement.
        is_applicable: Returns whether a measurement has this table.
    """

    columns: str
    generate_rows: Callable[[Measurement], Rows]
    is_applicable: Callable[[Measurement], object] = lambda _: True


def build_tables(measurement: Measurement) -> dict[str, Table]:
    """Return the tables that apply to `measurement`, by file name."""
    return {
        filename: Table(columns.split(), generate_rows(measurement))
        for filename, (columns, generate_rows, is_applicable) in TABLE_SPECS.items()
        if is_applicable(measurement)
    }


def build_table(measurement: Measurement, name: str) -> Table:
    """Return the table `name`, such as "motion". One that does not apply has no rows.

    Raises:
        InputError: If there is no table of that name.
    """
    if not (spec := TABLE_SPECS.get(f"{name}".removesuffix(".csv") + ".csv")):
        names = ", ".join(filename.removesuffix(".csv") for filename in TABLE_SPECS)
        raise InputError(f"There is no table {name!r}: choose from {names}.")
    return Table(spec.columns.split(), spec.generate_rows(measurement))


def _zip_columns(*columns: np.ndarray) -> Iterator[tuple]:
    """Yield the rows of `columns` as Python values, converting one batch at a time."""
    for start in range(0, len(columns[0]), _ROWS_PER_BATCH):
        yield from zip(*(x[start : start + _ROWS_PER_BATCH].tolist() for x in columns), strict=True)


def _generate_motion_rows(measurement: Measurement) -> Rows:
    frames, unit = measurement.parameters.frames, measurement.unit
    for target_id, motion in measurement.motions.items():
        values = np.c_[motion.position, motion.velocity, motion.speed, motion.acceleration]
        columns = frames, measurement.times_s, values, motion.track.state_codes, motion.reasons
        for frame, time_s, kinematics, state_code, reason in _zip_columns(*columns):
            state = STATES[state_code]
            yield frame, time_s, target_id, *kinematics, unit, state, motion.label, reason


def _generate_summary_rows(measurement: Measurement) -> Rows:
    unit = measurement.unit
    for target_id, motion in measurement.motions.items():
        fit = motion.parabola
        yield (
            target_id,
            motion.label,
            unit,
            motion.located_frame_count,
            len(motion.track) - motion.located_frame_count,
            motion.uncertain_frame_count,
            len(motion.outlier_frames),
            motion.duration_s,
            motion.path_length if motion.duration_s else math.nan,
            motion.path_length / motion.duration_s if motion.duration_s else math.nan,
            motion.top_speed,
            *(fit[:5] if fit else [math.nan] * 5),
            len(motion.jump_frames),
            len(motion.flights),
            *_get_gravity(fit if motion.flights else None, unit),
            "; ".join(_explain_summary_blanks(motion, unit)),
        )


def _get_gravity(flight: ParabolaFit | None, unit: str) -> tuple[float, float]:
    if flight is None or check_gravity(flight, unit):
        return math.nan, math.nan
    return flight.magnitude, flight.magnitude_uncertainty


def _explain_summary_blanks(motion: Motion, unit: str) -> Iterator[str]:
    if not motion.runs:
        yield "never located"
        return
    if not motion.duration_s:
        yield "no two consecutive frames are measured"
        return
    if math.isnan(motion.top_speed):
        yield "no confident frame has a speed"
    if not motion.parabola:
        yield f"no constant acceleration over {MIN_PARABOLA_FRAMES} or more frames"
    elif not motion.flights:
        yield "no free flight"
    elif reason := check_gravity(motion.parabola, unit):
        yield reason


def _generate_flight_rows(measurement: Measurement) -> Rows:
    unit = measurement.unit
    for target_id, motion in measurement.motions.items():
        for fit in motion.flights:
            yield (
                *(target_id, motion.label, fit.first_frame, fit.last_frame, fit.start_s, fit.end_s),
                *_get_gravity(fit, unit),
                *(fit.ax, fit.ay, fit.vx, fit.vy, fit.residual, unit, check_gravity(fit, unit)),
            )


def _generate_relation_rows(
    measurement: Measurement, relations: dict[str, Relation], *units: str
) -> Rows:
    frames, times_s = measurement.parameters.frames, measurement.times_s
    for name, series in relations.items():
        columns = frames, times_s, series.values, series.rates, series.is_uncertain, series.reasons
        for frame, time_s, value, rate, is_uncertain, reason in _zip_columns(*columns):
            state = State.UNCERTAIN if is_uncertain else State.TRACKING
            state_cell = None if math.isnan(value) else state
            yield frame, time_s, name, value, rate, *units, state_cell, reason


def _generate_zone_rows(measurement: Measurement) -> Rows:
    for target_id, motion in measurement.motions.items():
        for name, occupancy in motion.zones.items():
            values = occupancy.inside_s, occupancy.entry_count, int(occupancy.starts_inside)
            yield (
                name,
                target_id,
                motion.label,
                *values,
                occupancy.hidden_s,
                occupancy.undetermined_s,
            )


def _generate_line_rows(measurement: Measurement) -> Rows:
    for line in measurement.parameters.calibration.lines:
        for target_id, motion in measurement.motions.items():
            events = motion.lines[line.name]
            for direction in get_directions(line):
                in_gap = [event.in_gap for event in events if event.kind == direction]
                counts = in_gap.count(False), in_gap.count(True)
                yield line.name, target_id, motion.label, direction, *counts


def _generate_event_rows(measurement: Measurement) -> Rows:
    rows = [
        (event.frame, event.time_s, target_id, motion.label, name, event.kind, int(event.in_gap))
        for target_id, motion in measurement.motions.items()
        for name, events in (
            *((name, occupancy.events) for name, occupancy in motion.zones.items()),
            *motion.lines.items(),
        )
        for event in events
    ]
    return iter(sorted(rows))


TABLE_SPECS = frozendict(
    {
        "motion.csv": TableSpec(
            "frame time_s target x y vx vy speed ax ay unit state label reason",
            _generate_motion_rows,
        ),
        "summary.csv": TableSpec(
            "target label unit frames gap_frames uncertain_frames slips duration_s path_length "
            "mean_speed top_speed fit_first_frame fit_last_frame fit_ax fit_ay fit_residual "
            "jumps flights g g_uncertainty reason",
            _generate_summary_rows,
        ),
        "flights.csv": TableSpec(
            "target label first_frame last_frame start_s end_s g g_uncertainty ax ay vx vy "
            "residual unit reason",
            _generate_flight_rows,
            lambda x: any(motion.flights for motion in x.motions.values()),
        ),
        "zones.csv": TableSpec(
            "zone target label inside_s entries starts_inside hidden_s undetermined_s",
            _generate_zone_rows,
            lambda x: x.parameters.calibration.zones,
        ),
        "lines.csv": TableSpec(
            "line target label direction crossings in_gaps",
            _generate_line_rows,
            lambda x: x.parameters.calibration.lines,
        ),
        "events.csv": TableSpec(
            "frame time_s target label place event in_gap",
            _generate_event_rows,
            lambda x: x.parameters.calibration.zones or x.parameters.calibration.lines,
        ),
        "angles.csv": TableSpec(
            "frame time_s name angle_deg rate_deg_s state reason",
            lambda x: _generate_relation_rows(x, x.angles),
            lambda x: x.angles,
        ),
        "distances.csv": TableSpec(
            "frame time_s name distance rate unit state reason",
            lambda x: _generate_relation_rows(x, x.distances, x.unit),
            lambda x: x.distances,
        ),
    }
)
