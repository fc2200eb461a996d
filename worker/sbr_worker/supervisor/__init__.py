"""The embedded process pool, heartbeats, the reconciler and kernel warm-up."""
