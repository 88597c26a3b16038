"""Vectors and matrix product states as shallow circuits on a chain."""
