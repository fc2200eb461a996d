"""Counterfactual regret minimization on game trees."""
