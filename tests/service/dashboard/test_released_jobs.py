"""The pages of the jobs that sbr 0.1.0 stored."""

from tests.storage.released_database import JOB_IDS, restore_sqlite
from tests.support.deployment import Deployment


def test_every_released_job_has_its_pages(tmp_path):
    paths = ["/", "/compare?" + "&".join(f"job={id}" for id in JOB_IDS.values())]
    paths += [f"{prefix}{id}" for id in JOB_IDS.values() for prefix in ("/jobs/", "/new?repeat=")]
    with Deployment(tmp_path, workers=0, database_url=restore_sqlite(tmp_path)) as server:
        assert [path for path in paths if server.client.get(path).status_code != 200] == []
