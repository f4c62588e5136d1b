"""Renders report.html, a self-contained page."""

from base64 import b64encode
from importlib import resources
from pathlib import Path

import jinja2

from tracker.evaluation.report import plots, tables
from tracker.evaluation.report.timeline import LINEAR_THRESHOLD_PX, build_timeline
from tracker.evaluation.running.job import SequenceResult
from tracker.evaluation.scoring.summary import Summary

MAX_DETAILED_SEQUENCES = 300
"""Only this many lowest-scoring sequences get a timeline and thumbnails. LaSOT's test set fits."""


def write_report(summary: Summary, results: list[SequenceResult], path: Path) -> None:
    """Render the HTML report of `summary` to `path`, with timelines from `results`."""

    def get_lowest_auc(result: SequenceResult) -> float:
        performances = summary.sequences[result.sequence.name].methods.values()
        return min(performance.success_auc for performance in performances)

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    environment.tests["best"] = lambda cell: isinstance(cell, tables.BestCell)
    template = resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    page = environment.from_string(template).stream(
        summary=summary,
        metric_definitions=tables.METRIC_DEFINITIONS,
        overall_table=tables.build_overall_table(summary),
        difference_table=tables.build_difference_table(summary),
        calibration_table=tables.build_calibration_table(summary),
        sequence_table=tables.build_sequence_table(summary),
        notes=tables.collect_notes(summary),
        overall_plots=plots.render_overall_plots(summary.overall),
        detailed_results=sorted(results, key=get_lowest_auc)[:MAX_DETAILED_SEQUENCES],
        build_timeline=build_timeline,
        get_line_style=plots.get_line_style,
        linear_threshold_px=LINEAR_THRESHOLD_PX,
    )
    page.dump(str(path), encoding="utf-8", errors="replace")
