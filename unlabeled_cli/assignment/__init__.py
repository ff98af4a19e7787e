"""Exact linear assignment: match responses to predictions, within blocks."""

from unlabeled_cli.assignment.interface import Assigner, assign, assign_costs

__all__ = ["Assigner", "assign", "assign_costs"]
