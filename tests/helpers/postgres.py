"""A real PostgreSQL on loopback, and its JDBC driver."""

import os
import shutil
import socket
import subprocess
import tempfile
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

PASSWORD = "not-a-real-pa55word"
POSTGRES_DRIVER = "org.postgresql:postgresql:42.7.15"


@dataclass(frozen=True)
class Postgres:
    bin_directory: Path
    port: int
    log: Path

    @property
    def url(self):
        return f"jdbc:postgresql://127.0.0.1:{self.port}/postgres"

    def execute_sql(self, sql):
        address = f"postgresql://tester@127.0.0.1:{self.port}/postgres"
        command = [self.bin_directory / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", address, "-c", sql]
        subprocess.run(command, env=os.environ | {"PGPASSWORD": PASSWORD}, check=True)


def fetch_driver_jar(coordinates=POSTGRES_DRIVER):
    group, artifact, version = coordinates.split(":")
    url = f"https://repo.maven.apache.org/maven2/{group.replace('.', '/')}/{artifact}/{version}"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lakeprep"
    jar = cache / f"{artifact}-{version}.jar"
    if not jar.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with urllib.request.urlopen(f"{url}/{jar.name}", timeout=60) as response:
            jar.write_bytes(response.read())
    return jar


@contextmanager
def run_postgres():
    initdb_paths = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not initdb_paths:
        pytest.skip("PostgreSQL is not installed (apt install postgresql, or brew install postgresql)")
    bin_directory = Path(initdb_paths[0]).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:

        def run_program(program, *arguments):
            command = [bin_directory / program, "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        Path(directory, "password").write_text(PASSWORD)
        if user:
            for path in (directory, Path(directory, "password")):
                shutil.chown(path, user)
        run_program("initdb", "-U", "tester", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale")
        server_options = f"-p {port} -h 127.0.0.1 -k '' -c fsync=off -c log_statement=all"
        run_program("pg_ctl", "-o", server_options, "-l", "log", "-w", "start")
        try:
            yield Postgres(bin_directory, port, Path(directory, "log"))
        finally:
            run_program("pg_ctl", "-m", "immediate", "-w", "stop")
