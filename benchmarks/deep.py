"""A torch network on a real table, beside shap's and Captum's explainers and brute force."""

import sys
from pathlib import Path

import numpy as np
import torch
from timing import error, figure, peer, processor_time, size
from workloads import real

import shapframe as sf

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import brute


def trained():
    """A network of 12 standardized columns, the rows to explain, and the background."""
    X, status = real("credit_data", "Status")
    flags = {"Records": X.Records == "yes", "Owner": X.Home == "owner", "Fixed": X.Job == "fixed"}
    X = X.select_dtypes("number").assign(**flags).astype("float32").dropna()
    X = ((X - X.mean()) / X.std()).astype("float32").sample(frac=1, random_state=0)
    inputs, good = tensor(X), tensor((status[X.index] == "good").to_frame())
    torch.manual_seed(0)
    nn = torch.nn
    net = nn.Sequential(
        nn.Linear(12, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1)
    )
    optimizer = torch.optim.Adam(net.parameters(), 0.002)
    for _ in range(size(20, 1)):
        for batch in torch.randperm(len(X)).split(128):
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(
                net(inputs[batch]), good[batch]
            ).backward()
            optimizer.step()
    return net.eval(), X[: size(16, 2)], X[-size(200, 20) :]


def tensor(rows):
    return torch.tensor(np.array(rows, dtype="float32"))


def function_of(net):
    return lambda rows: net(tensor(rows)).detach().numpy()[:, 0]


def ours(net, background, as_function=False, **options):
    model = function_of(net) if as_function else net
    explainer = sf.Explainer(model, background=background, n_jobs=1, progress=False, **options)
    return lambda rows: explainer(rows).values


def shap_deep(net, background):
    import shap

    explainer = shap.DeepExplainer(net, tensor(background))
    return lambda rows: explainer.shap_values(tensor(rows), check_additivity=False)


def shap_gradient(net, background):
    import shap

    explainer = shap.GradientExplainer(net, tensor(background))
    return lambda rows: explainer.shap_values(tensor(rows), rseed=0)


def shap_kernel(net, background):
    import shap

    explainer = shap.KernelExplainer(function_of(net), background.to_numpy())
    return lambda rows: explainer.shap_values(rows.to_numpy(), l1_reg=False, silent=True)


def captum(net, background, name, **options):
    from captum import attr

    explainer = getattr(attr, name)(net)
    return lambda rows: explainer.attribute(tensor(rows), tensor(background), **options).detach()


def captum_sampling(net, background):
    """It takes one reference for a row, so each row is paired with every reference."""
    from captum.attr import ShapleyValueSampling

    def explain(rows):
        repeated = tensor(rows).repeat_interleave(len(background), dim=0)
        references = tensor(background).repeat(len(rows), 1)
        values = ShapleyValueSampling(net).attribute(repeated, references, target=0)
        return values.reshape(len(rows), len(background), -1).mean(dim=1)

    return explain


EXPLAINERS = {
    "shapframe": (ours, {}),
    "shapframe, `tol=0.002`": (ours, {"tol": 0.002}),
    "shapframe, as a black box": (ours, {"as_function": True}),
    "shap, `DeepExplainer`": (shap_deep, {}),
    "shap, `GradientExplainer`": (shap_gradient, {}),
    "shap, `KernelExplainer`": (shap_kernel, {}),
    "Captum, `DeepLiftShap`": (captum, {"name": "DeepLiftShap"}),
    "Captum, `GradientShap`, 200 samples": (captum, {"name": "GradientShap", "n_samples": 200}),
    "Captum, `ShapleyValueSampling`": (captum_sampling, {}),
}


def measured(label, net, rows, background, truth):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002, since the peers draw from it.
    prepare, options = EXPLAINERS[label]
    explain = prepare(net, background, **options)
    explain(rows[:2])
    seconds, values = processor_time(lambda: explain(rows), 0.5)
    values = np.asarray(values).reshape(truth.shape)
    return {
        "ms a row": figure(1000 * seconds / len(rows)),
        "Error": error(values, truth),
        "Largest error": f"{(abs(values - truth).max(axis=1) / np.ptp(truth, axis=1)).max():.1%}",
    }


def network():
    torch.set_num_threads(1)
    net, rows, background = trained()
    truth = brute.interventional(function_of(net), rows, background)
    return [
        [
            {"Explainer": label} | peer(measured, label, net, rows, background, truth, limit=90)
            for label in EXPLAINERS
        ]
    ]
