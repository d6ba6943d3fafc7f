"""A team's real servers, all on loopback: PostgreSQL, SeaweedFS for S3, and MLflow on both."""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

HOST = "127.0.0.1"
DATABASE_PASSWORD = "pg-pass-7c1e"
AWS = {
    "AWS_ACCESS_KEY_ID": "team-key-52b9",
    "AWS_SECRET_ACCESS_KEY": "team-secret-e04d",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
_PATIENCE = 300  # seconds, which only a server that is stuck uses up


@dataclass(frozen=True)
class Servers:
    database: str
    s3: str
    mlflow_port: int
    folder: Path

    def database_dump(self):
        dump = [str(_programs()[0] / "pg_dump"), "--data-only", self.database]
        return subprocess.run(dump, capture_output=True, check=True).stdout


@contextmanager
def team_servers():
    postgres, weed = _programs()
    with ExitStack() as stack:
        # Not pytest's folder, which the user `postgres` may not enter.
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="adame-team-")))
        folder.chmod(0o755)
        database_port, mlflow_port, s3_port, *spare = _free_ports(10)
        s3 = f"http://{HOST}:{s3_port}"
        database = f"postgresql://team:{DATABASE_PASSWORD}@{HOST}:{database_port}/postgres"
        seaweed = stack.enter_context(_seaweedfs(weed, folder, s3_port, spare))
        _await(stack.enter_context(_postgres(postgres, folder, database_port)), _is_up, database)
        mlflow = stack.enter_context(_mlflow(folder, mlflow_port, database, s3))
        _await(seaweed, _make_bucket, s3)
        _await(mlflow, _is_healthy, mlflow_port)
        yield Servers(database, s3, mlflow_port, folder)


@contextmanager
def server_with_login(folder, user, password):
    """The address of a server with MLflow's own login, and with one user who is no admin."""
    import requests

    (port,) = _free_ports(1)
    admin = "admin", "admin-pass-61f0"
    env = {
        **os.environ,
        "MLFLOW_AUTH_ADMIN_PASSWORD": admin[1],
        "MLFLOW_FLASK_SERVER_SECRET_KEY": "csrf-key-0b7d",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "login.ini"),
    }
    (folder / "login.ini").write_text(  # without the cache, each request hashes the password
        "[mlflow]\ndefault_permission = READ\ndatabase_uri = sqlite:///users.db\n"
        "admin_username = admin\nauth_cache_ttl_seconds = 600\n"
    )
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", port]
    command += ["--workers", 1, "--app-name", "basic-auth", "--backend-store-uri", "sqlite:///r.db"]
    with _running(command, folder / "mlflow.log", signal.SIGKILL, env=env) as server:
        _await(server, _is_healthy, port)
        address, login = f"http://{HOST}:{port}", {"username": user, "password": password}
        with requests.Session() as session:
            session.trust_env, session.auth = False, admin
            session.post(f"{address}/api/2.0/mlflow/users/create", json=login).raise_for_status()
        yield address


class Relay:
    """A port that leads to the MLflow server, and that can go away as a server does."""

    def __init__(self, target):
        self._target, self._thread = target, None
        (self.port,) = _free_ports(1)

    def open(self, until=lambda: False):
        self.close()
        self._closing = False
        listener = socket.create_server((HOST, self.port))
        self._thread = threading.Thread(target=self._carry, args=(listener, until))
        self._thread.start()

    def close(self):
        if self._thread:
            self._closing = True
            self._thread.join()

    def _carry(self, listener, until):
        peers = {}
        while not self._closing:
            ready = select.select([listener, *peers], [], [], 0.2)[0]
            if until():
                break
            for link in ready:
                if link is listener:
                    near, far = listener.accept()[0], socket.create_connection((HOST, self._target))
                    peers |= {near: far, far: near}
                elif link in peers:
                    with suppress(OSError):
                        if chunk := link.recv(2**16):
                            peers[link].sendall(chunk)
                            continue
                    for end in (peers.pop(peers[link]), peers.pop(link)):
                        end.close()
        for link in (listener, *peers):
            link.close()


def _programs():
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    prefix = Path(os.environ.get("SEAWEEDFS_PREFIX", "/opt/seaweedfs"))
    weed = shutil.which("weed") or shutil.which("weed", path=prefix / "bin")
    if not (postgres and weed):
        stop = pytest.fail if os.environ.get("CI_SERVERS") else pytest.skip
        stop("PostgreSQL or SeaweedFS is not installed: run .ci/servers")
    return postgres[-1].parent, weed


def _postgres(programs, folder, port):
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    data, password = folder / "postgres", folder / "password"
    data.mkdir()
    password.write_text(DATABASE_PASSWORD)
    if user:
        shutil.chown(data, user)
    options = ["--username=team", f"--pwfile={password}", "--auth=scram-sha-256", "--no-sync"]
    create = [programs / "initdb", *options, "--encoding=UTF8", "--locale=C", data]
    subprocess.run(create, user=user, cwd=folder, capture_output=True, check=True)
    command = [programs / "postgres", "-D", data, "-h", HOST, "-p", port, "-k", "", "-F"]
    return _running(command, folder / "postgres.log", signal.SIGQUIT, user=user)


def _seaweedfs(weed, folder, port, spare):
    keys = {"accessKey": AWS["AWS_ACCESS_KEY_ID"], "secretKey": AWS["AWS_SECRET_ACCESS_KEY"]}
    team = {"name": "team", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [team]}))
    (folder / "s3").mkdir()
    ports = [
        f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    options = {
        "ip": HOST,
        "ip.bind": HOST,
        "dir": folder / "s3",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.minFreeSpace": 0,
        "filer.localSocket": folder / "filer.sock",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.localSocket": folder / "s3.sock",
        "s3.port": port,
        "s3.port.iceberg": 0,
        **dict(zip([*ports, "s3.port.grpc"], spare, strict=True)),
    }
    command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
    return _running(command, folder / "seaweedfs.log", signal.SIGKILL)


def _mlflow(folder, port, database, s3):
    env = {
        **os.environ,
        **AWS,
        "MLFLOW_BACKEND_STORE_URI": database.replace("://", "+psycopg2://"),
        "MLFLOW_S3_ENDPOINT_URL": s3,
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", port]
    command += ["--workers", 1, "--artifacts-destination", "s3://team/mlflow"]
    command += ["--allowed-hosts", f"mlflow.example.org,{HOST}:*"]
    command += ["--cors-allowed-origins", "https://mlflow.example.org"]
    return _running(command, folder / "mlflow.log", signal.SIGKILL, env=env)


@contextmanager
def _running(command, log, stop, **options):
    words = [str(word) for word in command]
    with (
        log.open("wb") as file,
        subprocess.Popen(
            words, cwd=log.parent, stdout=file, stderr=file, process_group=0, **options
        ) as process,
    ):
        try:
            yield process, log
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, stop)


def _await(server, probe, address):
    (process, log), deadline = server, time.monotonic() + _PATIENCE
    while True:
        try:
            return probe(address)
        except Exception as error:
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{log.stem} did not start: {error}\n{log.read_text()[-3000:]}")
        time.sleep(0.5)


def _is_up(database):
    import psycopg2

    psycopg2.connect(database).close()


def _is_healthy(port):
    from http.client import HTTPConnection

    link = HTTPConnection(HOST, port, timeout=_PATIENCE)
    link.request("GET", "/health")
    assert link.getresponse().status == 200
    link.close()


def _make_bucket(s3):
    import boto3

    socket.create_connection((HOST, int(s3.rpartition(":")[2]))).close()
    client = boto3.client(
        "s3",
        endpoint_url=s3,
        aws_access_key_id=AWS["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=AWS["AWS_SECRET_ACCESS_KEY"],
        region_name=AWS["AWS_DEFAULT_REGION"],
    )
    if not client.list_buckets()["Buckets"]:
        client.create_bucket(Bucket="team")
    client.put_object(Bucket="team", Key="ready", Body=bytes(4096))


def _free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]
