"""The loss of the models that a search considers, at far less than the cost of their fits."""
