"""Function calls in the worker process, which runs in the baselines' Python 3.14 environment."""

import atexit
import os
import pickle
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

PYTHON_VARIABLE = "L2ECM_BASELINES_PYTHON"
WORKER_PACKAGE = "benchmarks.baselines.worker"
REPOSITORY_ROOT = Path(__file__).parents[2]


class WorkerError(RuntimeError):
    """A function raised an exception in the worker, or the worker exited."""


class Worker:
    """A subprocess of the interpreter `python_path` that executes one call at a time."""

    def __init__(self, python_path):
        # -E: PYTHONPATH could expose packages that are built for this interpreter.
        self._process = subprocess.Popen(
            [python_path, "-E", "-m", WORKER_PACKAGE],
            cwd=REPOSITORY_ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def call_function(self, function_name, *arguments):
        """Call a function in the worker.

        Args:
            function_name: `module:function`.
            *arguments: Built-in values and NumPy arrays.

        Returns:
            The function's result, and its duration in seconds. The worker measures the duration,
            so it excludes serialisation and transport.

        Raises:
            WorkerError: The function raised an exception, or the worker exited.
        """
        try:
            pickle.dump((function_name, arguments), self._process.stdin)
            self._process.stdin.flush()
            traceback, result, duration_s = pickle.load(self._process.stdout)
        except BrokenPipeError, EOFError:
            raise WorkerError(
                f"The worker exited with status {self._process.wait()} during {function_name}."
            ) from None
        if traceback:
            raise WorkerError(f"{function_name} failed in {self._process.args[0]}:\n{traceback}")
        return result, duration_s

    def close(self):
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        self._process.stdout.close()
        self._process.wait()


def find_worker_python():
    """Return the interpreter that `PYTHON_VARIABLE` names, or exit with an error message."""
    value = os.environ.get(PYTHON_VARIABLE, "")
    if not (path := shutil.which(value)):
        raise SystemExit(
            f"{PYTHON_VARIABLE}={value!r} is not an executable. Set it to the interpreter of the "
            "baselines' Python 3.14 environment: see docs/speed.md."
        )
    return Path(path).absolute()  # Resolving the symbolic link would leave the environment.


@cache
def get_worker(python_path):
    """Return this process's worker for `python_path`, starting it on first use."""
    worker = Worker(python_path)
    atexit.register(worker.close)
    return worker
