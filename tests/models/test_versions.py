import re
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

from shapframe.models import describe

ESTIMATORS = {
    "xgboost": ("xgboost", "XGBRegressor"),
    "lightgbm": ("lightgbm", "LGBMRegressor"),
    "catboost": ("catboost", "CatBoostRegressor"),
    "sklearn": ("sklearn.linear_model", "Ridge"),
}
OLDEST = {name: import_module(f"shapframe.models.adapters.{name}").OLDEST for name in ESTIMATORS}


@pytest.mark.parametrize("module", OLDEST)
def test_an_older_library_is_refused_by_name(module, monkeypatch):
    (name, (major, minor)), (home, kind) = OLDEST[module], ESTIMATORS[module]
    model = getattr(import_module(home), kind)()
    monkeypatch.setattr(import_module(module), "__version__", f"{major}.{minor - 1}rc1")
    with pytest.raises(ImportError, match=f"needs {name} {major}.{minor} or later"):
        describe(model)


def test_the_oldest_extra_pins_the_declared_versions():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    extra = " ".join(project["project"]["optional-dependencies"]["oldest"])
    pins = re.findall(r"([\w-]+?)(?:-cpu)?==(\d+)\.(\d+)", extra)
    declared = {(name.lower(), *map(str, version)) for name, version in OLDEST.values()}
    assert set(pins) == declared
