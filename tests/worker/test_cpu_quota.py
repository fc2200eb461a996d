"""Pools follow a container's CPU quota, which the affinity mask does not show."""

import subprocess
import sys

import pytest

from tests.support.deployment import build_environment

PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]
SET_QUOTA = 'mount -t tmpfs none /sys/fs/cgroup && echo "50000 100000" > /sys/fs/cgroup/cpu.max'
PRINT_POOL_SIZES = """
from sbr_core.execution.cores import count_usable_cores
from sbr_worker.celery import app
print(count_usable_cores(), app.conf.worker_concurrency)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs cgroups")
def test_a_quota_of_half_a_core_gives_one_worker():
    if subprocess.run([*PRIVATE_MOUNTS, "sh", "-c", SET_QUOTA], capture_output=True).returncode:
        pytest.skip("needs a private mount namespace")
    command = [*PRIVATE_MOUNTS, "sh", "-c", f'{SET_QUOTA} && "$0" -c "$1"']
    output = subprocess.check_output(
        [*command, sys.executable, PRINT_POOL_SIZES],
        env=build_environment(broker_url="redis://127.0.0.1"),
    )
    assert output.split() == [b"1", b"1"]
