"""Searches among models, and inference after them."""
