"""Flow equilibrium on acyclic graphs."""
