"""Third-party baselines whose libraries need Python 3.14, and therefore a worker process."""
