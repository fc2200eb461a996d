"""Redis, PostgreSQL and nginx on loopback. Each can be killed and restarted on the same port."""

import itertools
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import redis

from tests.support.processes import Process, find_free_port
from tests.support.programs import IS_ROOT, find_program


def create_certificate(directory):
    """Write a self-signed certificate for 127.0.0.1, and return its path and its key's."""
    certificate_path, key_path = directory / "certificate.pem", directory / "key.pem"
    command = [find_program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-noenc"]
    subject = ["-subj", "/CN=sbr test", "-addext", "subjectAltName=IP:127.0.0.1"]
    outputs = ["-out", certificate_path, "-keyout", key_path]
    subprocess.run([*command, *subject, *outputs], check=True, capture_output=True)
    return certificate_path, key_path


class Server:
    def __init__(self):
        self.port = find_free_port()
        self.password = secrets.token_hex(8)
        self.directory = Path(tempfile.mkdtemp(prefix="sbr-"))
        self._database_numbers = itertools.count()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.directory)

    def start(self):
        self.process = self._launch()
        self.process.wait_for(self._is_ready)

    def stop(self):
        self.process.kill()


class Redis(Server):
    """It keeps nothing on disk, so a restart loses all its data. It also serves TLS if asked."""

    def __init__(self, password=None, has_tls=False):
        super().__init__()
        self.password = password or self.password
        self._tls_options = []
        if has_tls:
            self.tls_port = find_free_port()
            self.certificate_path, key_path = create_certificate(self.directory)
            self._tls_options = [
                *("--tls-port", self.tls_port, "--tls-auth-clients", "no"),
                *("--tls-cert-file", self.certificate_path, "--tls-key-file", key_path),
            ]

    def create_url(self):
        """Return the URL of an unused database number."""
        return f"redis://:{self.password}@127.0.0.1:{self.port}/{next(self._database_numbers)}"

    def _launch(self):
        options = ["--bind", "127.0.0.1", "--port", self.port, "--requirepass", self.password]
        command = [find_program("redis-server"), *options, "--save", "", "--databases", 256]
        return Process(command + self._tls_options, self.directory / "log", cwd=self.directory)

    def _is_ready(self):
        try:
            with redis.Redis("127.0.0.1", self.port, password=self.password, retry=None) as client:
                return client.ping()
        except redis.ConnectionError:
            return False


class Postgres(Server):
    """A new server, or a streaming replica of `primary`. Its socket is in its `directory`."""

    def __init__(self, primary=None):
        super().__init__()
        self._data_directory = self.directory / "data"
        self._process_options = {"cwd": self.directory}
        if IS_ROOT:  # which PostgreSQL refuses to run as
            nobody = pwd.getpwnam("nobody")
            shutil.chown(self.directory, nobody.pw_uid)
            self._process_options |= {
                "user": nobody.pw_uid,
                "group": nobody.pw_gid,
                "extra_groups": [],
            }
        if primary:
            self.password = primary.password
            options = ["--write-recovery-conf", "--no-sync", "--checkpoint=fast"]
            source = ["--dbname", primary.base_url, "--pgdata", self._data_directory]
            self._run_program("pg_basebackup", *options, *source)
            return
        options = [
            "--username=sbr",
            "--auth=password",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ]
        password_file = self.directory / "password"
        password_file.write_text(self.password)
        self._run_program("initdb", *options, f"--pwfile={password_file}", self._data_directory)

    def execute(self, statement):
        """Run `statement`, and return its rows if it has any."""
        with psycopg.connect(self.base_url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def create_url(self):
        """Create an empty schema, which is much faster than a database, and return its URL."""
        name = f"sbr_{next(self._database_numbers)}"
        self.execute(f"CREATE SCHEMA {name}")
        return f"{self.base_url}?options=-csearch_path%3D{name}"

    def stop(self):
        self.process.send(signal.SIGQUIT)  # unlike a kill, this frees its shared memory

    @property
    def base_url(self):
        return f"postgresql://sbr:{self.password}@127.0.0.1:{self.port}/postgres"

    def _run_program(self, name, *arguments):
        command = [find_program(name), *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._process_options)

    def _launch(self):
        network = ["-h", "127.0.0.1", "-p", self.port, "-k", self.directory]
        command = [find_program("postgres"), "-D", self._data_directory, *network]
        return Process(command, self.directory / "log", **self._process_options)

    def _is_ready(self):
        try:
            psycopg.connect(self.base_url).close()
        except psycopg.OperationalError:
            return False
        return True


class Nginx(Server):
    """Terminates TLS, and serves the nginx configuration `locations`."""

    def __init__(self, locations):
        super().__init__()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate_path, key_path = create_certificate(self.directory)
        temporary_paths = "".join(
            f"{kind}_temp_path {self.directory / kind};"
            for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        )
        (self.directory / "nginx.conf").write_text(f"""
            {"user root;" if IS_ROOT else ""}
            daemon off; master_process off; pid {self.directory / "pid"}; events {{}}
            http {{
                access_log off; {temporary_paths}
                server {{
                    listen 127.0.0.1:{self.port} ssl;
                    ssl_certificate {self.certificate_path}; ssl_certificate_key {key_path};
                    {locations}
                }}
            }}""")

    def _launch(self):
        command = [find_program("nginx"), "-e", "stderr", "-c", self.directory / "nginx.conf"]
        return Process(command, self.directory / "log")

    def _is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
