"""Expressions, heads and links as JSON. What is read is checked, since kernels test no bounds."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from shapframe._types import Floats
from shapframe.algorithms.combinations import CombinedTrees
from shapframe.algorithms.combinations.validation import validate as validate_combined
from shapframe.boosting import ensembles
from shapframe.core import heads, links
from shapframe.core.files import arrays
from shapframe.core.files.arrays import Json
from shapframe.models.expressions import Composite, Expression, Linear
from shapframe.models.linear_leaves import LinearLeaves
from shapframe.storage.encoders import NotPortableError
from shapframe.trees import Ensemble
from shapframe.trees.validation import reached_part, validate

_MOST_CODES = 1 << 24
_COMBINED = {field.name: "int64" for field in fields(CombinedTrees)}
_COMBINED |= {"operand": "float64", "value": "float64", "keys": "uint64"}
_COMBINED |= {"missing_above": "bool", "holds": "bool"}


def to_json(expression: Expression) -> Json:
    match expression:
        case Ensemble():
            trees = ensembles.to_json(reached_part(expression))
            return {"type": "trees", "leaf_width": expression.value.shape[1]} | trees
        case Linear():
            return {"type": "linear"} | _write_affine(expression.coefficients, expression.intercept)
        case LinearLeaves():
            terms = {
                n: arrays.to_list(getattr(expression, n)) for n in ("nodes", "features", "slopes")
            }
            return {
                "type": "linear leaves",
                "trees": ensembles.to_json(expression.constants),
            } | terms
        case CombinedTrees():
            parts = {n: getattr(expression, n).astype(t).ravel() for n, t in _COMBINED.items()}
            lists = {name: arrays.to_list(part) for name, part in parts.items()}
            return {"type": "combined trees", "n_outputs": expression.n_outputs} | lists
        case Composite():
            return {
                "type": "composite",
                "leaves": list(map(to_json, expression.leaves)),
                "features": [[int(span.start), int(span.stop)] for span in expression.features],
                "head": head_to_json(expression.head),
            }
    raise NotPortableError(f"a part of the kind {type(expression).__name__}")


def from_json(document: Json, n_features: int) -> Expression:
    match document["type"]:
        case "trees":
            return _read_trees(document, document["leaf_width"], n_features)
        case "linear":
            return Linear(*_read_affine(document, n_features))
        case "linear leaves":
            return _read_linear_leaves(document, n_features)
        case "combined trees":
            parts = {name: arrays.from_list(document[name], t) for name, t in _COMBINED.items()}
            parts["value"] = parts["value"].reshape(document["n_outputs"], -1)
            validate_combined(trees := CombinedTrees(**parts), n_features)
            return trees
        case "composite":
            spans = tuple(slice(start, stop) for start, stop in document["features"])
            if not all(0 <= span.start <= span.stop <= n_features for span in spans):
                raise ValueError("a part reads features out of range")
            pairs = zip(document["leaves"], spans, strict=True)
            leaves = tuple(from_json(leaf, span.stop - span.start) for leaf, span in pairs)
            head, width = head_from_json(document["head"], sum(x.n_outputs for x in leaves))
            return Composite(leaves, spans, head, width)
    raise ValueError(f"there is no expression {document['type']!r}")


def _read_trees(document: Json, leaf_width: int, n_features: int) -> Ensemble:
    ensemble = ensembles.from_json(document, leaf_width)
    validate(ensemble, [_MOST_CODES] * n_features)
    return ensemble


def _read_linear_leaves(document: Json, n_features: int) -> LinearLeaves:
    trees = _read_trees(document["trees"], 1, n_features)
    nodes, features = (arrays.from_list(document[name], np.int64) for name in ("nodes", "features"))
    slopes = _finite(document["slopes"])
    known = np.isin(nodes, np.flatnonzero(trees.left < 0)) & np.isin(features, range(n_features))
    if not (len(nodes) == len(features) == len(slopes) and known.all()):
        raise ValueError("a leaf's linear term is out of range")
    return LinearLeaves(trees, nodes, features, slopes)


def _finite(values: Any) -> Floats:
    if not np.isfinite(numbers := arrays.from_list(values, np.float64)).all():
        raise ValueError("a coefficient is not finite")
    return numbers


def _write_affine(weights: Floats, intercept: Floats) -> Json:
    return {"weights": arrays.to_list(weights.ravel()), "intercept": arrays.to_list(intercept)}


def _read_affine(document: Json, n_inputs: int) -> tuple[Floats, Floats]:
    intercept = _finite(document["intercept"])
    return _finite(document["weights"]).reshape(n_inputs, len(intercept)), intercept


def head_to_json(head: heads.Head) -> Json:
    match head:
        case heads.Affine():
            return {"type": "affine"} | _write_affine(head.weights, head.intercept)
        case heads.Linked():
            return {"type": "link"} | link_to_json(head.link)
        case heads.Chain():
            return {"type": "chain", "steps": list(map(head_to_json, head.steps))}
        case heads.Parallel():
            parts = list(map(head_to_json, head.heads))
            return {"type": "parallel", "heads": parts, "widths": list(map(int, head.widths))}
    raise NotPortableError(f"the step {type(head).__name__}")


def head_from_json(document: Json, width: int) -> tuple[heads.Head, int]:
    """A head over so many scores, and the number of its outputs."""
    match document["type"]:
        case "affine":
            affine = heads.Affine(*_read_affine(document, width))
            return affine, len(affine.intercept)
        case "link":
            link = link_from_json(document)
            return heads.Linked(link), link(np.ones((1, width))).shape[1]
        case "chain":
            steps = []
            for entry in document["steps"]:
                step, width = head_from_json(entry, width)
                steps.append(step)
            return heads.Chain(tuple(steps)), width
        case "parallel" if sum(widths := tuple(document["widths"])) == width:
            pairs = [head_from_json(*pair) for pair in zip(document["heads"], widths, strict=True)]
            return heads.Parallel(tuple(h for h, _ in pairs), widths), sum(n for _, n in pairs)
    raise ValueError(f"a head of the type {document['type']!r} does not fit {width} scores")


def link_to_json(link: links.Link) -> Json:
    # The name of a tabulated link holds only an approximation of its function.
    if "pchip[" in link.name or links.named(link.name) != replace(
        link, gives_probability=links.named(link.name).gives_probability
    ):
        raise NotPortableError(f"a link with a function of its own ({links.short_name(link.name)})")
    return {"name": link.name, "gives_probability": bool(link.gives_probability)}


def link_from_json(document: Json) -> links.Link:
    if (link := links.named(document["name"])).name != document["name"]:
        raise ValueError(f"there is no link {document['name']!r}")
    return replace(link, gives_probability=bool(document["gives_probability"]))
