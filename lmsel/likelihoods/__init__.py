"""Distributions of the response, as solvers and searches see them. A new one is one file."""
