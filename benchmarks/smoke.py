"""`python -m benchmarks --smoke` reduces every input size, to check that all benchmarks run."""

import os

SMOKE_VARIABLE = "L2ECM_SMOKE"


def select_size(full_size, smoke_size):
    return smoke_size if os.environ.get(SMOKE_VARIABLE) else full_size
