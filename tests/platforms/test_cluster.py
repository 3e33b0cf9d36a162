"""spark-submit on a standalone master with two workers. The sources and the whole output are on S3."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
import workload
from processes import (
    LAKEPREP_ENVIRONMENT,
    PLATFORMS_DIRECTORY,
    ROOT,
    S3_PACKAGE,
    TIMEOUT_SECONDS,
    ensure_python,
    fetch_s3_jars,
    find_free_port,
    is_listening,
    run_server,
    run_to_completion,
    start_process,
    write_spark_defaults,
)
from pyarrow import fs
from servers import build_s3_settings, create_bucket, use_s3_endpoint

import lakeprep
from lakeprep.core import files
from lakeprep.engine.local_jvm import fetch_delta_jars

RECIPE_FILES = [PLATFORMS_DIRECTORY / name for name in ("every_step.yaml", "later.yaml", "suite.json")]


def count_alive_workers(port):
    if not is_listening(port):
        return 0
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/json/") as response:
            return json.load(response)["aliveworkers"]
    except (OSError, ValueError):  # the web UI accepts connections before it can respond
        return 0


@cache
def can_unshare():
    command = ["unshare", "--map-root-user", "--mount", "mount", "-t", "tmpfs", "none", tempfile.gettempdir()]
    return bool(shutil.which("unshare")) and subprocess.run(command, capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def driver_disk(tmp_path_factory):
    """The drivers' working and temporary directories. The workers cannot see them."""
    return tmp_path_factory.mktemp("drivers")


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    return tmp_path_factory.mktemp("events")


@pytest.fixture(scope="module")
def submit(tmp_path_factory, s3, events, lakeprep_zip, driver_disk):
    directory, port, ui_port = tmp_path_factory.mktemp("cluster"), find_free_port(), find_free_port()
    settings = {
        "spark.master.rest.enabled": "false",
        "spark.cores.max": 2,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "600s",
        "spark.worker.timeout": 600,
        "spark.locality.wait": 0,
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": events.as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        **build_s3_settings(s3),
    }
    # This Python has lakeprep's requirements, so lakeprep itself can only be imported from --py-files.
    variables = write_spark_defaults(directory, [*fetch_delta_jars(), *fetch_s3_jars()], settings) | s3
    variables["PYSPARK_PYTHON"] = ensure_python("client")
    master = f"spark://127.0.0.1:{port}"

    def run_daemon(kind, name, arguments, is_ready):
        # In a mount namespace of its own, a daemon sees an empty directory in place of the driver's.
        script = f'mount -t tmpfs none "{driver_disk}" && exec "$@"'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"] if can_unshare() else []
        command += ["spark-class", f"org.apache.spark.deploy.{kind}", "--host", "127.0.0.1", *arguments]
        return run_server(command, directory / f"{name}.log", is_ready, **variables)

    def submit_job(job, *arguments, exit_code=0, while_running=lambda log, workers: None):
        file_options = ["--py-files", lakeprep_zip, "--files", ",".join(map(str, RECIPE_FILES))]
        command = ["spark-submit", "--master", master, *file_options, job, *arguments]
        log = Path(tempfile.mkdtemp(dir=driver_disk)) / "driver.log"
        with start_process(command, log, TMPDIR=log.parent, **variables) as driver:
            while_running(log, workers)
            assert driver.wait(TIMEOUT_SECONDS) == exit_code, log.read_text()[-6000:]
        return log.read_text()

    workers = []

    with ExitStack() as stack:
        arguments = ["--port", port, "--webui-port", ui_port]
        stack.enter_context(run_daemon("master.Master", "master", arguments, lambda: is_listening(ui_port)))
        for count in (1, 2):
            arguments = ["--cores", 1, "--memory", "2g", "--webui-port", 0, "-d", directory / str(count), master]
            has_joined = lambda count=count: count_alive_workers(ui_port) == count  # noqa: E731
            workers.append(stack.enter_context(run_daemon("worker.Worker", f"worker{count}", arguments, has_joined)))
        yield submit_job


@pytest.mark.extended
def test_spark_reads_and_writes_if_only_hadoop_has_credentials_on_the_executors(s3, tmp_path):
    """Also covers a local session that loads Delta together with hadoop-aws from `spark.jars.packages`."""
    settings = {"spark.jars.packages": S3_PACKAGE, "spark.jars.ivy": fetch_s3_jars()[0].parents[1]}
    settings["spark.executorEnv.AWS_SECRET_ACCESS_KEY"] = "wrong-secret"
    options = [f"--conf={name}={value}" for name, value in (settings | build_s3_settings(s3)).items()]
    recipe = {"sources": {"shops": "s3a://lake/raw/shops.parquet"}, "key": "shop", "report": False}
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe | {"output": "s3a://lake/local"}))
    command = [sys.executable, "-m", "lakeprep", "run", "recipe.yaml", "--verbose", *options]
    log = run_to_completion(command, tmp_path / "run.log", **s3, **LAKEPREP_ENVIRONMENT)
    assert list(workload.read_table("s3a://lake/local/data", "shop").shop) == list(range(20))
    summary = workload.read_json("s3a://lake/local/latest/summary.json")
    assert all(io["by"] == "Spark" and "executors' Python cannot" in io["reason"] for io in summary["io"].values())
    assert "-secret" not in log + json.dumps(summary)


@pytest.fixture
def s3_log(tmp_path):
    """Point this process at moto, which logs each request."""
    port, log = find_free_port(), tmp_path / "moto.log"
    command = [ensure_python("client"), "-m", "moto.server", "--host", "127.0.0.1", "--port", port]
    with run_server(command, log, lambda: is_listening(port)), use_s3_endpoint(port):
        create_bucket()
        yield log


def test_s3_paths_are_literal_and_writes_stay_inside_their_prefix(s3_log):
    offset = len(s3_log.read_text())
    for name in ("tmp", "tmp#1", "tmp 1", "tmp%23", "données"):
        files.write_file(f"s3a://lake/team/{name}/file.txt", name)
    requests = re.findall(r"(?:PUT|HEAD|POST) /(\S*) HTTP", s3_log.read_text()[offset:])
    assert requests and all("/file.txt" in path for path in requests)
    files.delete_path("s3a://lake/team/tmp#1")
    assert sorted(files.list_directory("s3a://lake/team")) == ["données", "tmp", "tmp 1", "tmp%23"]
    assert files.read_bytes("s3a://lake/team/tmp%23/file.txt") == b"tmp%23"
    for path in (stored := ROOT / "tests/stored/with-neighbors").rglob("*.*"):
        files.write_file(f"s3a://lake/team/my données #1/{path.relative_to(stored)}", path.read_bytes())
    assert lakeprep.load("s3a://lake/team/my données #1").run_id == lakeprep.load(stored).run_id


def test_cluster_jobs_match_local_mode(submit, events, local_results):
    # The recipe paths have no directory, and the driver's working directory is empty.
    commands = workload.build_commands("s3a://lake/raw", "s3a://lake/out", recipe_directory=".")
    jobs = zip(("prepare", "apply", "describe", "validate"), commands, strict=False)
    submit(*workload.build_batch_arguments([[f"{ROOT}/jobs/{job}.py", *arguments] for job, (_, *arguments) in jobs]))
    workload.assert_same_published_results("s3a://lake/out", local_results)

    logs = sorted(events.glob("app-*"))
    assert set(re.findall(r'"SparkListenerTaskEnd".*?"Executor ID":"(\w+)"', logs[0].read_text())) == {"0", "1"}
    spark_events = [json.loads(line) for log in logs for line in log.read_bytes().splitlines()]
    plans = "".join(event.get("physicalPlanDescription", "") for event in spark_events)
    assert "s3a://lake/out/table/_scratch" in plans
    assert "file:/" not in plans  # no shared file system is required
    assert "dummy-secret" not in plans
    io = workload.read_json("s3a://lake/out/table/latest/summary.json")["io"]
    assert io["write"] == {"by": "pyarrow", "reason": None}


@pytest.mark.extended
def test_run_rollback_and_clean_succeed_on_output_copied_to_s3(submit, local_results):
    fs.copy_files(str(local_results), "s3://lake/copy")
    first = lakeprep.load("s3a://lake/copy/table").run_id
    *_, later, rollback, clean = workload.build_commands("s3a://lake/raw", "s3a://lake/copy", recipe_directory=".")
    submit(*workload.build_batch_arguments([later, [*rollback, first], clean]))

    assert list(workload.read_table("s3a://lake/copy/table/runs", "started_at").status) == ["validated"] * 3
    workload.assert_same_rows("s3a://lake/copy/table/splits", local_results / "table/splits", "key_hash")
    workload.assert_same_published_results("s3a://lake/copy", local_results)


@pytest.mark.extended
def test_run_rejects_relative_output_for_recipe_passed_with_files_option(submit):
    params = ["--param", "data=s3a://lake/raw", "--param", "out=relative"]
    assert "which Spark deletes" in submit(ROOT / "jobs/prepare.py", "later.yaml", *params, exit_code=2)


@pytest.mark.extended
def test_run_rejects_output_that_workers_cannot_see(submit, driver_disk):
    if not can_unshare():
        pytest.skip("this user cannot create a mount namespace")
    params = ["--param", "data=s3a://lake/raw", "--param", f"out={driver_disk}/out"]
    assert "the driver cannot see" in " ".join(
        submit(ROOT / "jobs/prepare.py", "later.yaml", *params, exit_code=2).split()
    )


@pytest.mark.extended
def test_run_matches_local_mode_after_worker_is_killed(submit, events, sources, local_results, tmp_path):
    """Must be the last test: the worker is killed once the first data file exists, and is not restarted."""

    def kill_worker(log, workers):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not list(tmp_path.glob("table/data/split=*/part-*.snappy.parquet")):
            assert time.monotonic() < deadline and "error:" not in log.read_text(), log.read_text()[-6000:]
            time.sleep(0.005)
        os.killpg(workers[0].pid, signal.SIGKILL)  # with its executor and Python workers
        assert not (tmp_path / "table/data/_delta_log").exists()

    (_, *arguments), *_ = workload.build_commands(sources, tmp_path, recipe_directory=".")
    assert "Lost executor" in submit(ROOT / "jobs/prepare.py", *arguments, while_running=kill_worker)
    workload.assert_same_rows(tmp_path / "table/data", local_results / "table/data", "id", "y", "z")
    workload.assert_same_fit(tmp_path / "table/latest", local_results / "table/latest")
    assert not list((tmp_path / "table/_scratch").iterdir())
