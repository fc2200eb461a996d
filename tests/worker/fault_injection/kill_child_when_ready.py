"""For `celery worker --include`: kills a pool process just before Celery first checks its pool."""

import os
import signal

from celery import signals


@signals.worker_ready.connect
def kill_child(sender, **_):
    pid = sender.pool.info["processes"][0]
    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
