"""Second-order operators as signed sums of squared linear filters.

Source: M. Felsberg, "On Second Order Operators and Quadratic Operators".
"""

from tracker.quadratic.energy import energy_tensor, teager_kaiser
from tracker.quadratic.network import QuadraticNetwork
from tracker.quadratic.operator import QuadraticOperator
from tracker.quadratic.structure import foerstner, harris, structure_tensor

__all__ = [
    "QuadraticNetwork",
    "QuadraticOperator",
    "energy_tensor",
    "foerstner",
    "harris",
    "structure_tensor",
    "teager_kaiser",
]
