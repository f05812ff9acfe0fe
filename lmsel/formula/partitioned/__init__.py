"""Designs on the partitions of a Dask frame. Nothing imports this until such a frame is passed.

Each partition is read into an ordinary in-memory design, so the statistics are the usual ones,
summed. Dask does the scheduling, and the recovery from lost workers.
"""
