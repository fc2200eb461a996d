"""Plans an experiment, runs its shards and assembles its result."""
