"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

lazy from tracker.config import Config, load_config, resolve_config

ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Tracker settings in YAML.")
]
MethodOption = Annotated[
    str | None,
    typer.Option("--method", metavar="NAME", help="hybrid (the default), l2ecm or tuzel."),
]
ForceOption = Annotated[
    bool, typer.Option("--force", metavar="", help="Replace outputs that exist.")
]
NoWindowOption = Annotated[
    bool, typer.Option("--no-window", metavar="", help="Run unattended, as fast as possible.")
]
FastOption = Annotated[
    bool,
    typer.Option(
        "--fast", metavar="", help="Play as fast as possible, not at the video's frame rate."
    ),
]


def create_panel_option(panel: str, metavar: str, text: str, *names: str, **limits: Any) -> Any:
    """Create an option with help `text`, which --help lists under the heading `panel`."""
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **limits)


def split_list(text: str) -> list[str]:
    """Split a list such as 1,2,3 or (1; 2; 3)."""
    return re.split(r"\s*[,;]\s*|\s+", text.strip("()[] "))


def load_settings(config_path: Path | None, method: str | None = None) -> Config:
    """Load the settings of `--config`. `--method` takes precedence over the file's method."""
    return resolve_config(load_config(config_path) if config_path else Config(), method)
