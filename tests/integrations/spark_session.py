"""One local Spark for all the tests of a run. A test module imports the fixtures that it needs.

It listens on 127.0.0.1 alone. `spark` is a classic session, and `connect` is a Spark Connect
session of the same JVM.
"""

import atexit
import os
import socket
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

HOST = "127.0.0.1"


@cache
def _started():
    """The session and the port of its Connect server. Each importing module shares them."""
    from pyspark.sql import SparkSession

    # Executors import shapframe, and the functions of the tests, from where this process does.
    root = Path(__file__).parents[2]
    paths = [root, root / "tests", root / "tests" / "integrations", os.getenv("PYTHONPATH", root)]
    os.environ |= {
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "SPARK_LOCAL_IP": HOST,
    }
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    folder = tempfile.TemporaryDirectory(prefix="spark-", ignore_cleanup_errors=True)
    settings = {
        "spark.driver.host": HOST,
        "spark.driver.bindAddress": HOST,
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": folder.name,
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": HOST,
        "spark.connect.grpc.binding.port": str(port),
    }
    # Two tasks at a time, each of which may fail once.
    session = SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate()
    atexit.register(folder.cleanup)
    atexit.register(session.stop)
    return session, port


@pytest.fixture(scope="session")
def spark():
    return _started()[0]


@pytest.fixture
def connect(monkeypatch):
    """While it lasts, `pyspark.sql.functions` and `pyspark.ml` serve Spark Connect."""
    from pyspark.sql.connect.session import SparkSession

    _, port = _started()
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    session = SparkSession.builder.remote(f"sc://{HOST}:{port}").create()
    yield session
    session.stop()
