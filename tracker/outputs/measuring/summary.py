"""The text summary of a measurement, for the terminal and the HTML report."""

import math
from collections.abc import Iterator

import numpy as np

from tracker.outputs.measuring.counting import get_directions
from tracker.outputs.measuring.flights import check_gravity
from tracker.outputs.measuring.kinematics import JITTER_FRACTION, MIN_JITTER_PX
from tracker.outputs.measuring.measurement import Measurement
from tracker.outputs.measuring.motion import Motion
from tracker.outputs.measuring.parabola import ParabolaFit
from tracker.outputs.measuring.relations import Relation

MAX_LISTED_FLIGHTS = 10


def describe_method(measurement: Measurement) -> list[str]:
    """Return sentences that state the calibration and the filter settings of `measurement`."""
    parameters, unit = measurement.parameters, measurement.unit
    calibration, (x, y) = parameters.calibration, parameters.plane.origin_px
    scale_text, axes_text = "No scale is set, so lengths are in pixels.", "y points up"
    if floor := calibration.floor:
        scale_text = f"Floor: a rectangle of {floor.width:g} by {floor.height:g} {unit}."
        axes_text = "x runs along the floor's first side and y along its second"
    elif scale := calibration.scale:
        length_px = math.dist(scale.start, scale.end)
        scale_text = f"Scale: {scale.length:g} {unit} over {length_px:.1f} px."
    point_text = "bottom centre" if calibration.point else "centre"
    jitter_text = (
        f"Path lengths and counts ignore displacements under {JITTER_FRACTION:.0%} of the box's "
        f"shorter side (at least {MIN_JITTER_PX:g} px), but a sustained vibration has a path."
    )
    if parameters.jitter_px is not None:
        jitter_text = (
            f"Path lengths and counts ignore displacements under {parameters.jitter_px:g} px."
        )
    filter_text = "local polynomials, whose window and degree are chosen from the data"
    if parameters.window_length:
        filter_text = f"a Savitzky-Golay filter of {parameters.window_length} frames"
    return [
        scale_text,
        f"Positions are of the box's {point_text}, with the origin at pixel {x:g},{y:g}; "
        f"{axes_text}.",
        *parameters.scene.method_lines,
        f"Velocity and acceleration come from {filter_text}. No window spans a gap, a bounce, a "
        "sudden start or a jump of the tracker.",
        "An isolated outlier is kept in x and y, and is not used for any other quantity.",
        jitter_text,
    ]


def describe_results(measurement: Measurement) -> list[str]:
    """Return lines with each target's totals, fits and counts, then `describe_relations`."""
    motions = measurement.motions.items()
    lines = [line for item in motions for line in _describe_motion(measurement, *item)]
    return lines + describe_relations(measurement)


def describe_relations(measurement: Measurement) -> list[str]:
    """Return a line with the range and the top rate of each angle and distance."""
    groups = (
        ("Angle", measurement.angles, "°"),
        ("Distance", measurement.distances, f" {measurement.unit}"),
    )
    return [
        _describe_relation(f"{kind} {name}", relation, unit_suffix)
        for kind, relations, unit_suffix in groups
        for name, relation in relations.items()
    ]


def format_estimate(value: float, uncertainty: float) -> str:
    """Format `value ± uncertainty` to the second significant digit of the uncertainty."""
    resolution = max(uncertainty, 1e-5 * abs(value)) or 1
    decimals = max(1 - math.floor(math.log10(resolution)), 0)
    return f"{value:z.{decimals}f} ± {uncertainty:.{decimals}f}"


def _describe_relation(title: str, relation: Relation, unit_suffix: str) -> str:
    values = relation.values[np.isfinite(relation.values)]
    if not len(values):
        return f"{title}: blank on every frame ({relation.reasons[0]})."
    top_rate = np.fmax.reduce(np.abs(relation.rates[~relation.is_uncertain]), initial=np.nan)
    rate_text = "" if np.isnan(top_rate) else f", top rate {top_rate:.4g}{unit_suffix}/s"
    return (
        f"{title}: {values.min():.4g} to {values.max():.4g}{unit_suffix}{rate_text}, "
        f"on {len(values)} of {len(relation.values)} frames."
    )


def _describe_flight(fit: ParabolaFit, unit: str) -> str:
    estimate = f"{format_estimate(fit.magnitude, fit.magnitude_uncertainty)} {unit}/s²"
    reason = check_gravity(fit, unit)
    text = f"{estimate}, which is not g; {reason}" if reason else f"g = {estimate}"
    return (
        f"  Free flight on frames {fit.first_frame} to {fit.last_frame} "
        f"(ax {fit.ax:.3g}, ay {fit.ay:.4g}): {text}."
    )


def _describe_motion(measurement: Measurement, target_id: int, motion: Motion) -> Iterator[str]:
    unit, uncertain_count = measurement.unit, motion.uncertain_frame_count
    label_text = f" ({motion.label})" if motion.label else ""
    uncertain_text = f" ({uncertain_count} uncertain)" if uncertain_count else ""
    if not motion.runs:
        yield f"Target {target_id}{label_text}: not located on any of {len(motion.track)} frames."
        return
    path_text = f"a path of {motion.path_length:.4g} {unit} in {motion.duration_s:.4g} s,"
    if not motion.duration_s:
        path_text = "no path, as no two consecutive frames are measured; located"
    yield (
        f"Target {target_id}{label_text}: {path_text} on {motion.located_frame_count} of "
        f"{len(motion.track)} frames{uncertain_text}."
    )
    if jump_count := len(motion.jump_frames):
        yield f"  Jumps of the tracker, excluded from speeds and the path: {jump_count}."
    yield from (_describe_flight(fit, unit) for fit in motion.flights[:MAX_LISTED_FLIGHTS])
    if len(motion.flights) > MAX_LISTED_FLIGHTS:
        yield f"  All {len(motion.flights)} flights are in flights.csv."
    if not motion.flights and (fit := motion.parabola):
        yield (
            f"  No free flight. Parabola fitted to frames {fit.first_frame} to {fit.last_frame}: "
            f"ax {fit.ax:.3g}, ay {fit.ay:.4g} {unit}/s², RMS residual {fit.residual:.2g} {unit}."
        )
    for name, zone in motion.zones.items():
        start_text = "; starts inside" if zone.starts_inside else ""
        hidden_text = f" ({zone.hidden_s:.2f} s hidden)" if zone.hidden_s else ""
        if zone.undetermined_s:
            start_text += f"; {zone.undetermined_s:.2f} s undetermined"
        yield (
            f"  {name}: {zone.inside_s:.2f} s inside{hidden_text}; "
            f"entries: {zone.entry_count}{start_text}."
        )
    for line in measurement.parameters.calibration.lines:
        events = motion.lines[line.name]
        observed = [event.kind for event in events if not event.in_gap]
        counts = ", ".join(f"{observed.count(kind)} {kind}" for kind in get_directions(line))
        gap_count = len(events) - len(observed)
        gap_text = f"; {gap_count} more in gaps" if gap_count else ""
        yield f"  {line.name}: {counts}{gap_text}."
