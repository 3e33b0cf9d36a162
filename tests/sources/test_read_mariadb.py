"""JDBC against a real MariaDB on loopback, with the MariaDB and MySQL drivers."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from datetime import date

import pytest

from helpers.postgres import PASSWORD, fetch_driver_jar
from helpers.sources import collect_kept_rows, load_source

pytestmark = pytest.mark.spark_only

DRIVERS = {"mariadb": "org.mariadb.jdbc:mariadb-java-client:4.0.0", "mysql": "com.mysql:mysql-connector-j:9.7.0"}
DISABLED_TLS = {"mariadb": "disable", "mysql": "DISABLED"}
SETUP_SQL = f"""CREATE DATABASE shop;
CREATE USER tester@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';
GRANT ALL ON shop.* TO tester@'127.0.0.1';
CREATE TABLE shop.orders (id BIGINT, `Shelf No` INT, note VARCHAR(9), day DATE);
INSERT INTO shop.orders SELECT seq, NULLIF(seq, 7), 'é', DATE '2024-01-01' FROM shop.seq_1_to_100;
"""
TIMEOUT_SECONDS = 60


@pytest.fixture(scope="module")
def server(spark, tmp_path_factory):
    """Yield the port and the path of the query log."""
    if not (program := shutil.which("mariadbd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")):
        pytest.skip("MariaDB is not installed (apt install mariadb-server-core, or brew install mariadb)")
    directory = tmp_path_factory.mktemp("mariadb")
    (directory / "setup.sql").write_text(SETUP_SQL)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = ["--no-defaults", f"--datadir={directory}/data", f"--user={getpass.getuser()}"]
    subprocess.run(["mariadb-install-db", *options, "--skip-test-db"], check=True, capture_output=True)
    options += ["--bind-address=127.0.0.1", f"--port={port}", "--socket=server.sock", "--skip-name-resolve"]
    options += [f"--init-file={directory}/setup.sql", "--general-log", f"--general-log-file={directory}/queries"]
    options += ["--character-set-server=utf8mb4", f"--log-error={directory}/errors.log"]
    for coordinates in DRIVERS.values():
        spark.sql(f"ADD JAR '{fetch_driver_jar(coordinates)}'")
    with subprocess.Popen([program, *options]) as process:
        try:
            deadline, errors = time.monotonic() + TIMEOUT_SECONDS, directory / "errors.log"
            while not errors.exists() or "ready for connections" not in errors.read_text():
                assert process.poll() is None and time.monotonic() < deadline, errors.read_text()
                time.sleep(0.1)
            yield port, directory / "queries"
        finally:
            process.kill()


@pytest.mark.parametrize("vendor", DRIVERS)
def test_partitioned_read_returns_values_not_column_names(server, context, vendor):
    port, query_log = server
    offset = len(query_log.read_text())
    jdbc = {
        "url": f"jdbc:{vendor}://127.0.0.1:{port}/shop?sslMode={DISABLED_TLS[vendor]}",
        "user": "tester",
        "password": PASSWORD,
    }
    query = 'SELECT * FROM orders WHERE note != "x"'
    result = load_source(context, jdbc=jdbc | {"query": query, "partition_column": "shelf no", "partitions": 3})
    expected = [(number, None if number == 7 else number, "é", date(2024, 1, 1)) for number in range(1, 101)]
    assert sorted(collect_kept_rows(result), key=lambda row: row[0]) == expected
    if vendor == "mysql":  # a cursor needs a statement that the server prepared
        assert "Execute\tSELECT `id`" in query_log.read_text()[offset:]
