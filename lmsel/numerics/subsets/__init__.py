"""Branch and bound over subsets of columns."""
