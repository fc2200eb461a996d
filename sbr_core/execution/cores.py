"""The default size of every pool of workers."""

lazy import joblib


def count_usable_cores() -> int:
    """Return the cores that this process may use, given its affinity and its container's quota."""
    return int(joblib.cpu_count())
