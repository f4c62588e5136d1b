"""Execute and time pickled function calls from standard input, until it is closed."""

import os
import pickle
import pkgutil
import sys
import time
import traceback


def execute_call(function_name, arguments):
    """Return the traceback or None, the function's result, and its duration in seconds."""
    try:
        function = pkgutil.resolve_name(function_name)
        start_s = time.perf_counter()
        result = function(*arguments)
        return None, result, time.perf_counter() - start_s
    except Exception:
        return traceback.format_exc(), None, 0.0


def main():
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Library output would corrupt a response.
    while sys.stdin.buffer.peek(1):
        pickle.dump(execute_call(*pickle.load(sys.stdin.buffer)), responses)
        responses.flush()


if __name__ == "__main__":
    main()
