"""redis-py and Celery read `SBR_BROKER_URL` alike, and both verify certificates."""

from contextlib import closing

import pytest
import redis
from celery import Celery
from kombu.exceptions import OperationalError

from sbr_core import SbrError
from sbr_worker.notifications.broker import (
    QUEUE_NAME,
    BrokerNotifier,
    build_celery_settings,
)
from sbr_worker.settings import Settings
from tests.support.deployment import Deployment
from tests.support.processes import wait_until
from tests.support.servers import Redis
from tests.worker.jobs import SMALL_EXPERIMENT

PASSWORD = "first;second"


@pytest.fixture(scope="module")
def broker():
    with Redis(PASSWORD, has_tls=True) as broker:
        yield broker


@pytest.fixture
def client(broker):
    """A client of database 3, which is empty."""
    with redis.Redis("127.0.0.1", broker.port, 3, PASSWORD) as client:
        client.flushall()
        yield client


def build_settings(broker, template):
    url = template.format(
        plain=f"redis://:{PASSWORD}@127.0.0.1:{broker.port}",
        tls=f"rediss://:{PASSWORD}@127.0.0.1:{broker.tls_port}",
        ca=f"ssl_ca_certs={broker.certificate_path}",
    )
    return Settings(broker_url=url)


@pytest.mark.parametrize(
    "template",
    [
        "{plain}/3",
        "{plain}/3/",
        "{plain}?db=3",
        "{plain}/?db=3&socket_timeout=3",
        "{tls}/3?{ca}",
        "{tls}/3?ssl_cert_reqs=none",
    ],
)
def test_tasks_and_finished_jobs_reach_the_same_server(broker, client, template):
    with closing(BrokerNotifier(build_settings(broker, template))) as notifier:
        with client.pubsub(ignore_subscribe_messages=True) as channel:
            channel.psubscribe("sbr.*")
            wait_until(client.pubsub_numpat)
            notifier.publish_job_finished("id")
            assert wait_until(channel.get_message)["data"] == b"id"
        notifier.notify_workers(2)
        wait_until(lambda: client.llen(QUEUE_NAME) == 2)


@pytest.mark.parametrize(
    ("host", "template"), [("127.0.0.1", "{tls}/3"), ("localhost", "{tls}/3?{ca}")]
)
def test_an_untrusted_or_misnamed_server_is_not_sent_the_password(broker, host, template, caplog):
    url = build_settings(broker, template).broker_url.get_secret_value()
    settings = Settings(broker_url=url.replace("127.0.0.1", host))
    with closing(BrokerNotifier(settings)) as notifier:
        notifier.publish_job_finished("id")
        wait_until(lambda: "certificate verify failed" in caplog.text)
    app = Celery(set_as_current=False)
    app.conf.update(build_celery_settings(settings))
    # `send_task` would reuse an earlier test's connection: Celery's pools ignore TLS options.
    for connection in [app.connection_for_read(), app.connection_for_write()]:
        with connection, pytest.raises(OperationalError, match="certificate verify failed"):
            connection.ensure_connection(max_retries=0)


def test_a_notification_during_an_outage_is_sent_afterwards(broker, client, caplog):
    with closing(BrokerNotifier(build_settings(broker, "{plain}/3"))) as notifier:
        broker.stop()
        notifier.notify_workers(1)
        wait_until(lambda: "broker unavailable" in caplog.text)
        broker.start()
        wait_until(lambda: client.llen(QUEUE_NAME) == 1)


def test_a_worker_consumes_over_tls_and_logs_no_password(broker, client, tmp_path):
    url = build_settings(broker, "{tls}/?db=3&socket_timeout=3&{ca}").broker_url.get_secret_value()
    with Deployment(tmp_path, workers=0, broker_url=url) as server:
        job_id = server.submit(SMALL_EXPERIMENT)
        wait_until(lambda: client.llen(QUEUE_NAME) == 1)
        server.start_module("celery", "-A", "sbr_worker", "worker", "-c", 1, "-l", "debug")
        wait_until(lambda: client.llen(QUEUE_NAME) == 0)
        assert server.wait(job_id)["status"] == "succeeded"
        report = server.start_module("celery", "-A", "sbr_worker", "report")
        wait_until(lambda: report.exit_code == 0)
    assert not [
        part for part in ["first;", "first%3B", ";second", "%3Bsecond"] if part in server.log
    ]


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2#x@127.0.0.1",
        "redis://:12?hunter2=x@127.0.0.1",
        "redis://:12/hunter2@127.0.0.1",
        "redis://127.0.0.1?socket_timeout=hunter2",
        "redis://127.0.0.1?ssl_ca_certs=hunter2",
        "rediss://127.0.0.1?ssl_cert_reqs=hunter2",
        "unix:///hunter2",
    ],
)
def test_an_invalid_url_is_rejected_and_not_shown(monkeypatch, url):
    monkeypatch.setenv("SBR_BROKER_URL", url)
    with pytest.raises(SbrError, match="SBR_BROKER_URL") as raised:
        Settings.from_environment()
    assert "hunter2" not in str(raised.value)
