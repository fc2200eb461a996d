"""Translates ordinary scalar Python into code on lanes, with checked indices.

Control flow becomes masks: both sides of an `if` can run, and each assignment takes effect only in
the lanes whose condition holds. The translator does its own type checking, so that every error
names a line of the original function and none comes from numba.
"""
