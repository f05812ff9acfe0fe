"""Estimates of prediction error."""
