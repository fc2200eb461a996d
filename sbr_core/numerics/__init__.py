"""Numerical building blocks: linear programming, value iteration and Markov chains."""
