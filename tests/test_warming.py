import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

SCRIPT = """
import importlib, sys, warnings

for library in ("sklearn", "xgboost", "lightgbm", "catboost", "shap", "statsmodels"):
    sys.modules[library] = None
sys.modules["dask.dataframe"] = None  # xarray takes any entry for Dask itself as an import.
import shapframe as sf

with warnings.catch_warnings():
    warnings.simplefilter("error", sf.ShapframeWarning)
    sf.warm_up()

import numba, pathlib

root, count = pathlib.Path(sf.__file__).parent, 0
for path in root.rglob("*.py"):
    if declared := path.read_text("utf-8").splitlines().count("@kernel"):
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        module = importlib.import_module(name.removesuffix(".__init__"))
        kernels = {
            function
            for function in vars(module).values()
            if numba.extending.is_jitted(function)
            and function.__module__ == module.__name__
            and not function.targetoptions.get("no_cpython_wrapper")
        }
        assert len(kernels) == declared, name
        count += declared
        for kernel in kernels:
            if not kernel.signatures:
                print(name, kernel.__name__)
assert count >= 30
"""


def test_warm_up_compiles_every_kernel_without_a_model_library():
    """In a process of its own, since other tests compile kernels too."""
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.splitlines() == []
