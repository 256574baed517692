"""Comparing unmixing methods, and the experiments of the two papers."""

from hsiforge.studies.evaluation import Evaluation, Run, evaluate

__all__ = ["Evaluation", "Run", "evaluate"]
