"""Installs Redis, PostgreSQL, Compose and nginx from conda-forge, which needs no root."""

import asyncio
import os
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import site_cache_path, user_cache_path

# Each environment's packages. nginx has its own, which only the proxy's tests need.
ENVIRONMENTS = {
    "programs": ["postgresql 17.*", "redis-server >=7", "docker-compose >=2"],
    "nginx": ["nginx"],
}
IS_ROOT = os.geteuid() == 0


def find_program(name):
    return _ensure_installed(name if name in ENVIRONMENTS else "programs") / "bin" / name


@cache
def _ensure_installed(environment) -> Path:
    # Root runs PostgreSQL as another user, who cannot read root's home.
    cache_directory = (site_cache_path if IS_ROOT else user_cache_path)(
        "sbr-tests", ensure_exists=True
    )
    prefix, packages = cache_directory / environment, ENVIRONMENTS[environment]
    marker_file = cache_directory / f"{environment}.installed"
    with FileLock(cache_directory / "lock"):
        if not marker_file.exists() or marker_file.read_text() != str(packages):
            asyncio.run(_install(prefix, packages))
            marker_file.write_text(str(packages))
    return prefix


async def _install(prefix, packages):
    import rattler

    records = await rattler.solve(
        ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    for environment, packages in ENVIRONMENTS.items():
        print(f"{', '.join(packages)}: {_ensure_installed(environment)}")
