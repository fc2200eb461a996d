"""Payoff-based learners that the caller steps, in a simulator or against a live opponent."""
