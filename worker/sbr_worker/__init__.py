"""The job system: the store, the workers and their supervisor."""
