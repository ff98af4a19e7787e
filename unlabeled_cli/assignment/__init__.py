"""Exact linear assignment: match responses to predictions, within blocks.

Numba checks a cached kernel against its own file only, and these kernels call across files. After
editing one, touch them all.
"""

from unlabeled_cli.assignment.interface import Assigner, assign, assign_costs

__all__ = ["Assigner", "assign", "assign_costs"]
