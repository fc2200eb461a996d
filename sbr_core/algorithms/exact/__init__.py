"""Exact solvers and policy evaluation."""
