"""Judging a trained map: trustworthiness, the loss landscape and shot noise."""
