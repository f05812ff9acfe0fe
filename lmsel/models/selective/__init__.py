"""Tests, intervals and degrees of freedom that account for a search, whichever it was."""
