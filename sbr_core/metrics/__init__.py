"""Exact metrics of policy profiles: values, equilibrium gaps and mixing times."""
