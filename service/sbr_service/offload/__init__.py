"""Runs large requests in a process pool, so that they do not hold the server's GIL.

A use case first asks `sizing` whether its request is large. If so, it passes itself and its
arguments to `ProcessPool.call` or `stream`. Nothing is built or written before that decision.
"""
