"""Threads, forks, worker processes, Ctrl-C and read-only installs."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapframe as sf

pytestmark = pytest.mark.slow

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
METHODS = ["interventional", "path_dependent", "conditional"]


@pytest.fixture(scope="module")
def explainer(credit_model):
    return sf.Explainer(credit_model, method=METHODS, tol=0, budget=500, n_jobs=2)


@pytest.fixture(scope="module")
def batches(applicants):
    return [applicants[:size] for size in (1, 40, 1500, 300)]


def test_threads_may_share_an_explainer(explainer, batches):
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(explainer, batches * 2))
    for phi, batch in zip(together, batches * 2, strict=True):
        assert_array_equal(phi, explainer(batch))


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gives_the_same_values(explainer, batches):
    expected, context = explainer(batches[2]), multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(explainer(batches[2]).values), daemon=True)
    child.start()
    assert_array_equal(queue.get(timeout=120), expected)
    child.join()


def test_joblib_workers_give_the_same_values(explainer, batches):
    # With so small a limit, joblib hands over every array as a read-only map.
    results = joblib.Parallel(2, max_nbytes=1000)(
        joblib.delayed(explainer)(batch) for batch in batches
    )
    for phi, batch in zip(results, batches, strict=True):
        assert_allclose(phi, explainer(batch), atol=1e-12)


ENDLESS = """
import shapframe as sf
rows = sf.make_credit(20_000, seed=0)
model = rows.xai.fit("repaid", features=sf.FORM, n_trees=20)
rows.xai.explain(model, algorithm="permutation", tol=0, budget=1e9, progress=True)
"""


@posix
def test_ctrl_c_ends_work_that_would_take_days(ctrl_c):
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stderr=subprocess.PIPE) as process:
        said = b""
        while b"Explaining" not in said and process.poll() is None:
            said += process.stderr.read(1)
        process.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in process.communicate(timeout=120)[1]
        finally:
            process.kill()


@posix
def test_an_install_that_cannot_be_written_caches_in_the_users_folder(tmp_path):
    package = tmp_path / "shapframe"
    shutil.copytree(Path(sf.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()  # A file there stops even the superuser.
    script = "from shapframe.trees import *; Ensemble.from_trees([], 0).predictor"
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    options = {"cwd": tmp_path, "env": environment, "capture_output": True, "check": True}
    first, second = (subprocess.run([sys.executable, "-c", script], **options) for _ in range(2))
    assert b"compiling" in first.stderr
    assert b"compiling" not in second.stderr
