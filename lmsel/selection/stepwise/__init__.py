"""Stepwise search."""
