"""Modules of torch and nets of skorch, against brute force through their own calls."""

import copy
import pickle
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import brute
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_less
from scipy.special import expit, logit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import shapframe as sf
from shapframe.models import describe

torch = pytest.importorskip("torch")
skorch = pytest.importorskip("skorch")
nn, F = torch.nn, torch.nn.functional

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 4)), columns=list("abcd"))
SCORE = (X.a * X.b + X.c).to_numpy()
CODES = pd.DataFrame(RNG.integers(5, size=(200, 2)), columns=["town", "shop"])
MIXED = pd.concat([X[["a"]], CODES, X[["b"]]], axis=1)
ROWS, BACKGROUND = X[:3], X[-10:]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Own(nn.Module):
    """Three layers, the last one first, and any function of them."""

    def __init__(self, function):
        super().__init__()
        self.last, self.first, self.middle = nn.Linear(6, 1), nn.Linear(4, 6), nn.Linear(6, 6)
        self.register_buffer("mean", torch.arange(4.0))
        self.drop, self.function = nn.Dropout(), function

    def forward(self, x):
        return self.function(self, x)


def residual():
    return Own(lambda m, x: m.last(m.drop(h := m.first(x).relu()) + m.middle(h).tanh()))


def layers(*middle, outputs=1, last=()):
    return nn.Sequential(nn.Linear(4, 6), *middle, nn.Linear(6, outputs), *last)


def normalized():
    inner = nn.Sequential(nn.BatchNorm1d(6), nn.ReLU(inplace=True), nn.Dropout(), nn.Identity())
    net = nn.Sequential(nn.BatchNorm1d(4, affine=False), nn.Flatten(), layers(inner))
    nn.init.normal_(inner[0].weight)
    net(3 * torch.randn(50, 4) + 1)
    return net


def hooked(hook):
    net = layers(nn.Tanh())
    net[0].register_forward_hook(hook)
    return net


def function_of(net, dtype=None):
    net = copy.deepcopy(net).eval()
    dtype = dtype or next(net.parameters()).dtype
    return lambda rows: net(torch.tensor(rows.to_numpy(float)).to(dtype)).detach().numpy()


def assert_true_values(phi, function, rows=ROWS, background=BACKGROUND):
    truth = brute.interventional(function, rows, background)
    phi = phi.isel(method=0)
    truth = truth[..., 0] if truth.shape[2:] == (1,) else truth
    assert phi.shape == truth.shape
    errors = np.nan_to_num(phi.stderr.broadcast_like(phi).values)
    assert_array_less(np.abs(phi.values - truth), 5 * errors + 2e-6)
    assert errors.max() < 0.02 * np.ptp(truth)


ACTIVATIONS = [nn.ReLU(), nn.LeakyReLU(0.2), nn.ELU(0.5), nn.Tanh(), nn.Sigmoid(), nn.GELU()]
ACTIVATIONS += [nn.GELU("tanh"), nn.SiLU(), nn.Softplus()]
CHAINS = {
    **{str(activation): lambda a=activation: layers(a) for activation in ACTIVATIONS},
    "batch norm and dropout": normalized,
    "float64": lambda: normalized().double(),
    "two outputs": lambda: layers(nn.ReLU(), outputs=2, last=[nn.ReLU()]),
    "sigmoid": lambda: layers(nn.ReLU(), last=[nn.Sigmoid(), nn.Flatten(0)]),
    "softmax": lambda: layers(nn.ReLU(), outputs=2, last=[nn.Softmax(1)]),
    "softmax without an axis": lambda: layers(nn.ReLU(), outputs=2, last=[nn.Softmax()]),
    "its own forward": lambda: Own(
        lambda m, x: m.last(F.elu(m.first((x.view(x.size(0), -1) - m.mean) / 2)))[:, 0] * 3
    ),
    "a hook that scales": lambda: hooked(lambda module, x, y: y * 2),
    "spectral norm": lambda: layers(nn.utils.parametrizations.spectral_norm(nn.Linear(6, 6))),
}
OTHERS = {
    "residual": residual,
    "float64 residual": lambda: residual().double(),
    "layer norm": lambda: layers(nn.LayerNorm(6)),
    "a sharp softplus": lambda: layers(nn.Softplus(beta=3)),
    "softmax within": lambda: layers(nn.Softmax(1)),
    "a hook": lambda: hooked(lambda module, x, y: y.sin()),
    "columns in another order": lambda: Own(lambda m, x: m.last(m.first(x[:, [1, 0, 3, 2]]))),
    "a branch": lambda: Own(lambda m, x: m.last(m.first(x) if x.isnan().any() else -m.first(x))),
    "TorchScript": lambda: torch.jit.script(normalized()),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")
@pytest.mark.filterwarnings("ignore:Implicit dimension choice")
@pytest.mark.parametrize("name", CHAINS | OTHERS)
def test_a_module_gets_its_true_values_and_is_left_as_it_was(name):
    net = (CHAINS | OTHERS)[name]()
    list(net.modules())[-1].eval()
    modes, state = [part.training for part in net.modules()], copy.deepcopy(net.state_dict())
    assert (describe(net).replica is not None) == (name in CHAINS)
    for algorithm in ("auto", "permutation"):
        phi = sf.explain(ROWS, net, background=BACKGROUND, algorithm=algorithm, tol=0)
        assert_true_values(phi, function_of(net))
    assert [part.training for part in net.modules()] == modes
    assert all(torch.equal(state[key], value) for key, value in net.state_dict().items())
    assert all(parameter.grad is None for parameter in net.parameters())


def test_a_last_sigmoid_is_a_link():
    net = layers(nn.ReLU(), last=[nn.Sigmoid()])
    for scale, part in (("probability", net), ("link", net[:-1])):
        phi = sf.explain(ROWS, net, background=BACKGROUND, scale=scale)
        assert_true_values(phi, function_of(part))
    assert phi.link == "logistic"


@pytest.mark.parametrize("make", [normalized, residual])
def test_a_member_has_its_columns_and_its_link(make):
    net, columns = make(), ["d", "a", "c", "b"]
    model, logits = sf.member(net, columns).then("logistic"), function_of(net)
    wide = X.assign(note="text")
    for scale, link in (("probability", expit), ("link", np.asarray)):
        phi = sf.explain(wide[:3], model, background=wide[-10:], scale=scale)
        assert_true_values(phi.sel(feature=list(X)), lambda r, f=link: f(logits(r[columns])))


def test_an_explainer_of_a_chain_is_saved_and_any_is_pickled(tmp_path):
    explainer = sf.Explainer(layers(nn.ReLU(), last=[nn.Sigmoid()]), background=BACKGROUND)
    explainer.save(tmp_path / "net.json")
    assert_allclose(sf.load_explainer(tmp_path / "net.json")(ROWS), explainer(ROWS), atol=1e-6)
    explainer = sf.Explainer(layers(nn.LayerNorm(6)), background=BACKGROUND)
    assert_allclose(pickle.loads(pickle.dumps(explainer))(ROWS), explainer(ROWS))


class Embedded(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(5, 1), layers(nn.Tanh())

    def split(self, x_cat, x_num):
        return self.head(torch.cat([self.embedding(x_cat).flatten(1), x_num], dim=1))

    def forward(self, x):
        return self.split(x[:, 1:3].long(), x[:, [0, 3]])


class TwoArguments(Embedded):
    forward = Embedded.split


class OptionalCodes(Embedded):
    def forward(self, x_num, x_cat=None, return_embeddings=False):
        return self.split(x_cat, x_num)


class ByName(Embedded):
    def forward(self, a, b, shop, town):
        return self.split(torch.cat([town, shop], dim=1), torch.cat([a, b], dim=1)), a


class ReturnsAList(Embedded):
    def forward(self, x):
        return [super().forward(x), x]


class PredictsTensors(Embedded):
    def predict(self, x):
        return self(x) > 0


@pytest.mark.parametrize(
    "kind", [Embedded, TwoArguments, OptionalCodes, ByName, ReturnsAList, PredictsTensors]
)
@pytest.mark.parametrize("dtype", ["int64", "Int8", "category"])
def test_embeddings(kind, dtype):
    net, plain, frame = kind(), Embedded(), MIXED.astype({"town": dtype})
    plain.load_state_dict(net.state_dict())
    phi = sf.explain(frame[:3], net, background=frame[-10:])
    assert_true_values(phi, function_of(plain), MIXED[:3], MIXED[-10:])


def test_a_module_that_takes_only_codes():
    net = nn.Sequential(nn.Embedding(5, 2), nn.Flatten(), layers(nn.Tanh()))
    phi = sf.explain(CODES[:3], net, background=CODES[-10:])
    assert_true_values(phi, function_of(net, torch.int64), CODES[:3], CODES[-10:])


@pytest.mark.parametrize("keys", [["score"], ["hidden", "logits"]])
@pytest.mark.parametrize("activation", [torch.relu, torch.sin])
def test_a_dict_of_outputs_gives_its_logits_or_its_only_entry(keys, activation):
    net = Own(lambda m, x: dict.fromkeys(keys, x) | {keys[-1]: m.last(activation(m.first(x)))})
    phi = sf.explain(ROWS, net, background=BACKGROUND)
    assert_true_values(
        phi, lambda rows: net(torch.tensor(rows.to_numpy("float32")))[keys[-1]].detach().numpy()
    )


def test_a_module_with_a_predict_of_frames_is_called_by_that():
    class Doubled(Own):
        def predict(self, rows):
            return 2 * self(torch.tensor(rows.to_numpy("float32"))).numpy()

    net = Doubled(residual().function)
    phi = sf.explain(ROWS, net, background=BACKGROUND)
    assert_true_values(phi / 2, function_of(net))


@pytest.mark.parametrize(
    ("make", "frame", "words"),
    [
        (normalized, X.assign(e=1), "on 4 columns, but 5"),
        (residual, X.assign(e=1), "given the columns 'a', 'b', 'c', 'd', 'e'"),
        (normalized, X.assign(b=np.nan), "NaN.*'b'"),
        (residual, X.assign(b=np.nan), "NaN.*'b'"),
        (residual, X.assign(b="text"), "'b' must be numeric"),
        (TwoArguments, X, "takes 'x_cat', 'x_num'"),
        (lambda: nn.LazyLinear(1), X, "not fitted"),
        (lambda: Own(lambda m, x: m.last(F.dropout(m.first(x)))), X, "random"),
        (lambda: Own(lambda m, x: {"mean": x, "sd": x}), X, "a dict of 'mean', 'sd'"),
    ],
)
def test_an_error_names_its_cause_and_leaves_the_mode(make, frame, words):
    net = make()
    with pytest.raises((ValueError, TypeError, RuntimeError), match=words):
        sf.explain(frame[:3], net, background=frame[-10:])
    assert all(part.training for part in net.modules())


def test_the_mode_holds_until_the_last_thread_has_left():
    entered, first_has_left, seen = threading.Barrier(2, timeout=60), threading.Event(), []

    def wait(module, x):
        entered.wait()
        if len(x) == 2:
            assert first_has_left.wait(60)
        seen.append((module.drop.training, torch.is_grad_enabled()))
        return x[:, 0]

    net = residual()
    call, net.function = describe(net).calls.raw, wait
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.submit(call, X[:1]), pool.submit(call, X[:2])
        first.result()
        first_has_left.set()
        second.result()
    assert seen == [(False, False)] * 2
    assert all(part.training for part in net.modules())


def test_torch_is_not_imported_for_other_models():
    script = (
        "import sys, shapframe as sf; df = sf.make_credit(50)[sf.FORM];"
        "sf.explain(df[:1], sf.true_logit, background=df[:2]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_docs_example_runs():
    page = (Path(__file__).parents[2] / "docs" / "torch.md").read_text("utf-8")
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], namespace := {})
    assert namespace["phi"].scale == "probability"


BINARY, CLASSES = (SCORE > 0).astype("int64"), np.digitize(SCORE, [-0.5, 0.5])
ENTROPY = {"criterion": nn.CrossEntropyLoss}
NETS = {
    "softmax": (skorch.NeuralNetClassifier, 3, [nn.Softmax(-1)], CLASSES, {}),
    "logits": (skorch.NeuralNetClassifier, 3, [], CLASSES, ENTROPY),
    "two logits": (skorch.NeuralNetClassifier, 2, [], BINARY, ENTROPY),
    "one logit": (skorch.NeuralNetBinaryClassifier, 1, [], BINARY.astype("float32"), {}),
    "two targets": (skorch.NeuralNetRegressor, 2, [], X[["a", "b"]].to_numpy("float32"), {}),
    "its own nonlinearity": (
        *(skorch.NeuralNetRegressor, 1, [], X[["a"]].to_numpy("float32")),
        {"predict_nonlinearity": torch.sin},
    ),
}


@pytest.mark.parametrize("name", NETS)
@pytest.mark.parametrize("is_chain", [True, False])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_skorch(name, is_chain, in_pipeline):
    kind, outputs, last, y, options = NETS[name]
    middle = nn.ReLU() if is_chain else nn.LayerNorm(6)
    module = layers(middle, nn.Dropout(), outputs=outputs, last=last)
    model = kind(module, max_epochs=2, lr=0.2, train_split=None, verbose=0, **options)
    model = make_pipeline(StandardScaler(), model) if in_pipeline else model
    singles = X.astype("float32") if in_pipeline else np.array(X, "float32")
    model.fit(singles, y.copy())
    assert (describe(model).replica is not None) == (is_chain and name != "its own nonlinearity")
    phi = sf.explain(ROWS, model, background=BACKGROUND)
    assert all(part.training for part in module.modules())

    def predict(rows):
        rows = rows.astype("float32")
        predicted = model.predict_proba(rows if in_pipeline else np.array(rows))
        return predicted[:, 1] if name in ("two logits", "one logit") else predicted

    assert_true_values(phi, predict)
    if "logit" in name:
        score = sf.explain(ROWS, model, background=BACKGROUND, scale="link")
        if name == "logits":  # Only differences of logits show in the probabilities.
            assert score.link == "softmax"
            ratios = score - score.isel(output=0, drop=True)
            assert_true_values(ratios, lambda rows: np.log(predict(rows) / predict(rows)[:, :1]))
        else:
            assert (score.unit, score.link) == ("log-odds", "logistic")
            assert_true_values(score, lambda rows: logit(predict(rows)))


def test_skorch_with_an_argument_for_each_column():
    frame = MIXED.astype({"a": "float32", "b": "float32"})
    net = skorch.NeuralNetRegressor(ByName(), verbose=0)
    with pytest.raises(ValueError, match="not fitted"):
        sf.explain(frame[:3], net, background=frame[-10:])
    phi = sf.explain(frame[:3], net.initialize(), background=frame[-10:])
    assert_true_values(phi, net.predict, frame[:3], frame[-10:])


class FromDict(Embedded):
    def forward(self, X, town, shop):
        return self.split(torch.stack([town, shop], dim=1), X)


@pytest.mark.parametrize("fed", ["a table", "a dict", "three axes"])
def test_a_pipeline_feeds_skorch_what_it_likes(fed):
    from skorch.helper import DataFrameTransformer

    step, module = {
        "a table": (FunctionTransformer(lambda rows: np.array(rows, "float32")), normalized()),
        "a dict": (DataFrameTransformer(), FromDict()),
        "three axes": (
            FunctionTransformer(lambda rows: np.array(rows, "float32")[:, None]),
            nn.Sequential(nn.Conv1d(1, 1, 4), nn.Tanh(), nn.Flatten()),
        ),
    }[fed]
    frame = MIXED.astype(dict.fromkeys(CODES, pd.CategoricalDtype(range(5))))
    net = skorch.NeuralNetRegressor(module, max_epochs=1, train_split=None, verbose=0)
    model = make_pipeline(step, net).fit(frame, np.array(X[["a"]], "float32"))
    phi = sf.explain(frame[:3], model, background=frame[-10:])
    assert all(part.training for part in module.modules())
    assert (describe(model).refine(frame).replica is not None) == (fed == "a table")
    assert_true_values(phi, model.predict, frame[:3], frame[-10:])
