"""The report's SVG plots. They use Matplotlib's Figure API, which needs no display."""

import io
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullFormatter

from tracker.evaluation import metrics
from tracker.evaluation.scoring.summary import Performance
from tracker.messages.sanitisation import sanitise_text

# Okabe and Ito's colour-blind-safe palette.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000")
_LINE_STYLES = ("solid", "dashed", "dotted")
_FIGURE_SIZE_INCHES, _AXES_RECT = (3.7, 3.2), (0.15, 0.14, 0.81, 0.83)
_RC_PARAMS: frozendict[Any, Any] = frozendict(
    {
        "svg.fonttype": "none",
        "text.parse_math": False,  # Method names may contain "$".
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "grid.color": "#e8e8e8",
        "legend.frameon": False,
    }
)


def render_overall_plots(overall: dict[str, Performance]) -> dict[str, bytes]:
    """Return SVG documents by caption. The speed plot is omitted if no method was timed."""
    plots = {
        "Success": _render_svg(lambda axes: _plot_success(axes, overall)),
        "Precision": _render_svg(lambda axes: _plot_precision(axes, overall)),
    }
    if any(scores.mean_ms for scores in overall.values()):
        plots["Accuracy against speed"] = _render_svg(lambda axes: _plot_speed(axes, overall))
    return plots


def get_line_style(method_index: int) -> dict[str, Any]:
    """Return the `color` and `linestyle` that identify a method in every plot."""
    cycle, colour_index = divmod(method_index, len(_COLOURS))
    return {"color": _COLOURS[colour_index], "linestyle": _LINE_STYLES[cycle % len(_LINE_STYLES)]}


def _plot_success(axes: Axes, overall: dict[str, Performance]) -> None:
    curves = {name: scores.success_curve for name, scores in overall.items()}
    aucs = [scores.success_auc for scores in overall.values()]
    _plot_curves(axes, metrics.IOU_THRESHOLDS, curves, aucs)
    axes.set(xlabel="IoU threshold", ylabel="Success rate")


def _plot_precision(axes: Axes, overall: dict[str, Performance]) -> None:
    curves = {name: scores.precision_curve for name, scores in overall.items()}
    precisions = [scores.precision for scores in overall.values()]
    _plot_curves(axes, metrics.DISTANCE_THRESHOLDS_PX, curves, precisions)
    axes.set(xlabel="Distance threshold (px)", ylabel="Precision")


def _plot_curves(
    axes: Axes, thresholds: np.ndarray, curves: dict[str, list[float]], scores: list[float]
) -> None:
    for index, curve in enumerate(curves.values()):
        axes.plot(thresholds, curve, **get_line_style(index))
    axes.set(xlim=(0, thresholds[-1]), ylim=(0, 1.02))
    labels = [f"{name} [{score:.3f}]" for name, score in zip(curves, scores, strict=True)]
    rounded_scores = np.round(scores, 3)
    for text, score in zip(_add_legend(axes, labels), rounded_scores, strict=True):
        if score == rounded_scores.max() > rounded_scores.min():
            text.set_fontweight("bold")


def _plot_speed(axes: Axes, overall: dict[str, Performance]) -> None:
    fps = {name: 1000 / scores.mean_ms for name, scores in overall.items() if scores.mean_ms}
    for index, (name, scores) in enumerate(overall.items()):
        if name in fps:
            colour = get_line_style(index)["color"]
            axes.plot(fps[name], scores.success_auc, "o", color=colour, markersize=8)
    axes.set(xlabel="Frames per second (logarithmic scale)", xscale="log")
    axes.set(ylabel="Success AUC", ylim=(0, 1))
    axes.set_xlim(min(fps.values()) / 2, max(fps.values()) * 2)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    _add_legend(axes, fps, frameon=True, markerscale=0.6)


def _add_legend(axes: Axes, labels: Iterable[str], **style: Any) -> list[Text]:
    # Labels are set after creation, because Matplotlib hides those that start with "_".
    legend = axes.legend(axes.lines, ["-"] * len(axes.lines), **style)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(sanitise_text(label))
    return legend.get_texts()


def _render_svg(plot: Callable[[Axes], None]) -> bytes:
    stream = io.BytesIO()
    with matplotlib.rc_context(dict(_RC_PARAMS)), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser renders the text.
        figure = Figure(_FIGURE_SIZE_INCHES)
        plot(figure.add_axes(_AXES_RECT))
        figure.savefig(stream, format="svg")
    return stream.getvalue()
