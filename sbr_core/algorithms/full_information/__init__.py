"""Deterministic learning dynamics in which each player observes the opponent's policy."""
