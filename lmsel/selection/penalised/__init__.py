"""Ridge, lasso, elastic net and bridge."""
