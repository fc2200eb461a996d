"""Learners and solvers, and the registry that names them."""
