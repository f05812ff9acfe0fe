"""Linear and generalised linear models, and inference on one fit."""
