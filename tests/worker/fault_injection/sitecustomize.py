"""On PYTHONPATH, this makes a job with seed 666 kill its worker, as the OOM killer would."""

import os
import signal
import sys

# An embedded worker is spawned, and a Celery worker forks its pool.
if {"--multiprocessing-fork", "worker"} & set(sys.orig_argv):
    from sbr_core.execution.shard import Shard

    advance = Shard.advance

    def advance_or_crash(shard, max_seconds):
        if shard.plan.seed == 666:
            os.kill(os.getpid(), signal.SIGKILL)
        return advance(shard, max_seconds)

    Shard.advance = advance_or_crash
