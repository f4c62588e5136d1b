"""Command-line options that several benchmarks share."""

from tracker.config import METHODS, Config, load_config, resolve_config


def add_config_options(parser):
    """Add `--method` and `--config`; `get_config` combines their values."""
    parser.add_argument("--method", choices=METHODS, help="overrides the method in --config")
    parser.add_argument("--config", type=load_config, default=Config(), help="a settings file")


def get_config(options):
    return resolve_config(options.config, options.method)


def add_method_option(parser):
    parser.add_argument("--method", choices=METHODS, default=Config().method)


def add_methods_option(parser, default):
    parser.add_argument(
        "--methods",
        type=lambda names: names.split(","),
        default=default,
        help="comma-separated: nano3, lightfc, or any --method of l2ecm evaluate",
    )


def add_split_option(parser, default):
    parser.add_argument(
        "--on",
        dest="split",
        default=default,
        help="training, validation, tuning (both), confirming (the test split), all, or "
        "comma-separated sequence names",
    )


def add_jobs_option(parser, default=-1):
    parser.add_argument("--jobs", type=int, default=default, help="processes; -1 uses all cores")
