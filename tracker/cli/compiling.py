"""Reports the JIT compilation of the first run. Import it lazily, because it loads Numba."""

from functools import cache

from numba.core import event

from tracker.cli.progress import print_message

COMPILATION_MESSAGE = "Compiling for this processor. Later runs use the cached result."


class _CompilationListener(event.Listener):
    """Numba sends compile events only on a cache miss."""

    has_reported = False

    def on_start(self, _: event.Event) -> None:
        if not self.has_reported:
            self.has_reported = True
            print_message(COMPILATION_MESSAGE)

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def report_compilation() -> None:
    """Print a message, once, if Numba compiles a kernel in this process."""
    event.register("numba:compile", _CompilationListener())
