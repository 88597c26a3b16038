"""The parts of the model as torch modules, for use in your own training loop."""

from pl_qtsne.nn.decoder import Decoder, StateDecoder
from pl_qtsne.nn.embedding import QuantumEmbedding
from pl_qtsne.nn.loss import KLLoss, PerplexityAffinity
from pl_qtsne.nn.state_embedding import StateEmbedding

__all__ = [
    "Decoder",
    "KLLoss",
    "PerplexityAffinity",
    "QuantumEmbedding",
    "StateDecoder",
    "StateEmbedding",
]
