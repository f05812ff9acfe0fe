"""Tests, intervals and diagnostics of one fit."""
