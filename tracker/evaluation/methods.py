"""The methods that can be evaluated: this package's, OpenCV baselines and saved results."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from tracker.config import METHODS, Config, load_config, resolve_config
from tracker.errors import InputError
from tracker.evaluation.running.baselines import (
    BASELINES,
    WEIGHT_FILE_NAMES,
    BaselineTracker,
    find_weight_files,
)
from tracker.evaluation.running.digests import hash_files
from tracker.evaluation.running.saved import SavedResults
from tracker.loop import SupportsTracking
from tracker.messages.parameters import format_parameter
from tracker.tracking.tracker import Tracker, warm_up


@dataclass(frozen=True)
class TrackerMethod:
    """A tracker that is run during the evaluation.

    Attributes:
        name: The name in the results. If `config` is None, it also selects the OpenCV baseline.
        config: The settings of this package's `Tracker`.
        weights_directory: The directory that contains a trained baseline's ONNX files.
    """

    name: str
    config: Config | None = None
    weights_directory: Path | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that configures the tracker, for the summary and the cache key."""
        if self.config is not None:
            return msgspec.to_builtins(self.config)
        if files := find_weight_files(self.name, self.weights_directory):
            return {"opencv": self.name, "weights_sha256": hash_files(files.values())}
        return {"opencv": self.name}

    def prepare_factory(self) -> Callable[[], SupportsTracking]:
        """Compile the kernels, so that no timed call does, and return a tracker factory."""
        if self.config is None:
            return partial(BaselineTracker, self.name, self.weights_directory)
        warm_up(self.config)
        return partial(Tracker, self.config)


type Method = TrackerMethod | SavedResults


def choose_methods(
    names: Iterable[str] = (),
    config: Config | None = None,
    saved: Iterable[SavedResults] = (),
    weights: str | Path | None = None,
) -> list[Method]:
    """Build the list of methods to evaluate.

    Args:
        names: Names of methods or OpenCV baselines, or paths of YAML settings files. If both this
            and `saved` are empty: `tuzel`, `l2ecm` and the default method.
        config: The settings for those of this package's methods that are selected by name.
        saved: Saved results to score.
        weights: The directory that contains the ONNX files of `nano` and `vit`.

    Returns:
        The methods in `names`, in order, followed by `saved`.

    Raises:
        InputError: A name is unknown or duplicated, a baseline cannot be created, or `config` or
            `weights` applies to no method.
        FileError: A settings file or a weight file is missing.
    """
    names, saved = list(names), list(saved)
    if not names and not saved:
        names = ["tuzel", "l2ecm", Config().method]
    if config is not None and not any(name.lower() in METHODS for name in names):
        raise InputError(
            f"{format_parameter('config')} has no effect unless {format_parameter('names')} "
            f"includes {' or '.join(METHODS)}."
        )
    if weights is not None and not any(name.lower() in WEIGHT_FILE_NAMES for name in names):
        raise InputError(
            f"{format_parameter('weights')} has no effect unless {format_parameter('names')} "
            f"includes {' or '.join(WEIGHT_FILE_NAMES)}."
        )
    weights_directory = None if weights is None else Path(weights).expanduser().resolve()
    methods: list[Method] = [
        _create_method(name, config or Config(), weights_directory) for name in dict.fromkeys(names)
    ]
    methods += saved
    name, count = Counter(method.name.casefold() for method in methods).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"Two methods are named {name!r}; rename a settings file, or use "
            f"{format_parameter('SavedResults.name')}."
        )
    return methods


def _create_method(name: str, config: Config, weights_directory: Path | None) -> TrackerMethod:
    key = name.lower()
    if key in METHODS:
        return TrackerMethod(key, resolve_config(config, key))
    if key in BASELINES:
        BaselineTracker(key, weights_directory)  # Fail early, instead of once per sequence.
        return TrackerMethod(key, weights_directory=weights_directory)
    if key.endswith((".yaml", ".yml")):
        return TrackerMethod(Path(name).stem, load_config(name))
    choices = ", ".join([*METHODS, *BASELINES])
    raise InputError(f"Unknown method {name!r}: choose from {choices}, or pass a settings file.")
