"""Solvers for penalised paths."""
