"""Certified equilibria of game trees, for `minimax` and `nash`."""
