"""Comparing unmixing methods, and the experiments of the two papers."""

from hsiforge.studies.evaluation import Evaluation, evaluate
from hsiforge.studies.runs import Run
from hsiforge.studies.sweeping import sweep

__all__ = ["Evaluation", "Run", "evaluate", "sweep"]
