"""Selection of a project's targets for an output, and their display names and colours."""

from collections.abc import Iterable

from tracker.errors import InputError
from tracker.messages.sanitisation import get_sanitised_logger
from tracker.project import Project, Target

type TargetSelector = Iterable[int | str] | int | str | None
"""One or more target numbers or labels. None selects all targets."""

COLOURS = ("#ff9800", "#29b6f6", "#ef5350", "#66bb6a", "#f06292", "#b39ddb", "#26c6b0", "#c0ca33")
_MAX_LISTED_TARGETS = 12

logger = get_sanitised_logger(__name__)


def check_is_project(project: object) -> None:
    """Raise `InputError` if `project` is not a `Project`; usually it is a path."""
    if not isinstance(project, Project):
        raise InputError(
            f"`project` must be a Project, as returned by load_project(path), not {project!r}."
        )


def select_targets(project: Project, selector: TargetSelector) -> dict[int, Target]:
    """Select targets by number or by label.

    Args:
        project: The project that contains the targets.
        selector: An int is a number. A string is a number or a label, or is prefixed with
            "id:" or "label:" to choose. A label selects every target that has it, in any letter
            case. None, or an empty iterable, selects all.

    Returns:
        The selected targets, keyed by number, in ascending order.

    Raises:
        InputError: If the project has no targets, or an item of `selector` matches none or is
            ambiguous.
    """
    check_is_project(project)
    targets = dict(sorted(project.targets.items()))
    if not targets:
        raise InputError("The project has no targets: add them with `l2ecm track`.")
    names = [selector] if isinstance(selector, int | str) else selector or ()
    selected_ids = {target_id for name in names for target_id in _match_targets(targets, name)}
    return {target_id: targets[target_id] for target_id in sorted(selected_ids or targets)}


def _match_targets(targets: dict[int, Target], name: int | str) -> list[int]:
    number = str(name).strip().removeprefix("id:")
    by_number = [target_id for target_id in targets if str(target_id) == number]
    labels = (
        {name.casefold(), name.removeprefix("label:").casefold()} if isinstance(name, str) else ()
    )
    by_label = [
        target_id
        for target_id, target in targets.items()
        if target.label and target.label.casefold() in labels
    ]
    if by_number and by_label and by_number != by_label:
        raise InputError(
            f"Target {name!r} is ambiguous: it is the number of target {by_number[0]} and the "
            f"label of target {', '.join(map(str, by_label[:_MAX_LISTED_TARGETS]))}. "
            f"Write id:{number} or label:{name}."
        )
    matches = by_number or by_label
    if not matches:
        names = [
            f"{target_id} ({target.label})" if target.label else str(target_id)
            for target_id, target in targets.items()
        ]
        choices = ", ".join(names[:_MAX_LISTED_TARGETS])
        choices += ", ..." * (len(names) > _MAX_LISTED_TARGETS)
        raise InputError(f"There is no target {name!r}. The project's targets: {choices}.")
    return matches


def warn_if_unfinished(targets: dict[int, Target]) -> None:
    """Log a warning that lists those of `targets`, keyed by number, with pending segments."""
    if target_ids := [str(target_id) for target_id, target in targets.items() if target.pending]:
        logger.warning(
            "Tracking is unfinished for target %s: run `l2ecm track` on the project to finish it.",
            ", ".join(target_ids[:_MAX_LISTED_TARGETS]),
        )


def get_target_name(target_id: int, target: Target) -> str:
    """Return the target's label, or "target N" if it has none."""
    return target.label or f"target {target_id}"


def get_target_colour(target_id: int) -> str:
    """Return the target's colour, as "#rrggbb"."""
    return COLOURS[target_id % len(COLOURS)]
