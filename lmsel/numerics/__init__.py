"""Arrays in, arrays out: factorisations and solvers that know nothing of formulas."""
