"""Speed and memory against the fastest alternatives: `python -m benchmarks [TOPIC ...]`."""
