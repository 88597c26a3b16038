"""Seriation: from samples or a similarity matrix to an order that keeps related sites close."""

from pl_qtsne.seriation.information import mutual_information
from pl_qtsne.seriation.matrix import laplacian, two_sum
from pl_qtsne.seriation.order import METHODS, best_order
from pl_qtsne.seriation.result import Seriation
from pl_qtsne.seriation.steps import seriate_samples, seriate_similarity

__all__ = [
    "METHODS",
    "Seriation",
    "best_order",
    "laplacian",
    "mutual_information",
    "seriate_samples",
    "seriate_similarity",
    "two_sum",
]
