"""The demo: a live run on a rendered scene with known ground truth."""

from tracker.app.frontend import Frontend
from tracker.app.ground_truth import GroundTruth
from tracker.app.initial_boxes import InitialBoxes
from tracker.app.live_run import LiveRun
from tracker.app.output_paths import OutputPaths
from tracker.app.project_recorder import RecordingPaths
from tracker.app.reporter import Reporter
from tracker.config import Config
from tracker.evaluation.scenes import Scene
from tracker.video.rendered import RenderedSource


def run_demo(
    seed: int,
    settings: Config,
    outputs: OutputPaths,
    recording: RecordingPaths | None,
    reporter: Reporter,
    frontend: Frontend | None = None,
) -> None:
    """Track the rendered scene, and report the errors against its ground truth.

    Args:
        seed: Selects the scene.
        settings: The tracker's settings.
        outputs: The log and the overlay video to write.
        recording: Where to save the unannotated scene and its project, if anywhere.
        reporter: Receives messages, progress and the summary.
        frontend: Shows the run, if it is given and available.
    """
    scene = Scene(seed=seed)
    show = reporter.show_message
    show(f"A rendered scene, tracked with the {settings.method} method: the balloon changes")
    show("size, the light changes, and it passes a tower and a distractor.")
    if frontend and frontend.get_unavailable_reason():
        frontend = None
    with RenderedSource("demo", scene.render_frame, len(scene), scene.fps) as source:
        LiveRun(
            source=source,
            settings=settings,
            initial_boxes=InitialBoxes([scene.first_box]),
            outputs=outputs,
            reporter=reporter,
            ground_truth=GroundTruth(scene.ground_truth),
            recording=recording,
            frontend=frontend,
        ).execute()
