"""The logs and the overlay video that a run writes."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tracker.app.overlay import Overlay
from tracker.app.recorders import (
    STANDARD_OUTPUT,
    CsvRecorder,
    JsonLinesRecorder,
    LogRecorder,
    Recorder,
    VideoRecorder,
)
from tracker.errors import InputError
from tracker.storage.output_checks import check_outputs
from tracker.video.frames import FrameSource
from tracker.video.writer import check_video_suffix


@dataclass(frozen=True, kw_only=True)
class OutputPaths:
    """The paths of a run's outputs. A log whose path is `-` goes to standard output."""

    csv: Path | None = None
    jsonl: Path | None = None
    video: Path | None = None
    overwrite: bool = False

    @property
    def files(self) -> list[Path]:
        paths = (self.csv, self.jsonl, self.video)
        return [path for path in paths if path and str(path) != STANDARD_OUTPUT]

    @property
    def uses_stdout(self) -> bool:
        return STANDARD_OUTPUT in (str(self.csv), str(self.jsonl))

    @property
    def logs(self) -> list[tuple[Path, type[LogRecorder]]]:
        """The path and the recorder class of each log."""
        logs: list[tuple[Path | None, type[LogRecorder]]]
        logs = [(self.csv, CsvRecorder), (self.jsonl, JsonLinesRecorder)]
        return [(path, recorder_class) for path, recorder_class in logs if path]

    def check_paths(self, inputs: Sequence[Path], other_outputs: Sequence[Path] = ()) -> None:
        """Raise if an output is unwritable, is misnamed, or would replace an input or another."""
        if str(self.csv) == str(self.jsonl) == STANDARD_OUTPUT:
            raise InputError("Only one of --csv and --jsonl can go to standard output.")
        if self.video:
            check_video_suffix(self.video)
        check_outputs([*self.files, *other_outputs], inputs, self.overwrite)
        for path, recorder_class in self.logs:
            recorder_class.check_name(path)

    def open_recorders(
        self, stack: ExitStack, source: FrameSource, overlay: Overlay
    ) -> list[Recorder]:
        """Open a recorder of `source` for each output. `stack` closes them."""
        recorders: list[Recorder] = []
        if self.video:
            video = VideoRecorder(self.video, source, overlay, self.overwrite)
            recorders.append(stack.enter_context(video))
        for path, recorder_class in self.logs:
            recorders.append(stack.enter_context(recorder_class(path, self.overwrite)))
        return recorders
