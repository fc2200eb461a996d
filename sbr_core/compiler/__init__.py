"""Compilation to machine code. Only this package imports numba, and only on first use."""
