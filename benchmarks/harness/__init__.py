"""What a job is, how its sides are timed and compared, and how results are kept and shown."""
