"""Certified Nash equilibria of general-sum games."""
