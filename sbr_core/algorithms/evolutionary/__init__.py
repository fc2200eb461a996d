"""Evolutionary dynamics of normal-form games, with one population for each player."""
