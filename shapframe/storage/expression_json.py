"""Expressions, heads and links as JSON. Each leaf writes, reads and checks its own part."""

from dataclasses import replace

import numpy as np

from shapframe.core import heads, links
from shapframe.core.files import arrays
from shapframe.core.files.arrays import Json
from shapframe.core.leaves import Expression, Leaf, read_finite
from shapframe.models.expressions import Composite
from shapframe.storage.encoders import NotPortableError


def to_json(expression: Expression) -> Json:
    leaves = [
        {"type": leaf.saved_as} | leaf.to_json(arrays.to_list) for leaf, _ in expression.parts
    ]
    if not isinstance(expression, Composite):
        return leaves[0]
    return {
        "type": "composite",
        "leaves": leaves,
        "features": [[int(span.start), int(span.stop)] for span in expression.features],
        "head": head_to_json(expression.head),
    }


def from_json(document: Json, n_features: int) -> Expression:
    if document["type"] != "composite":
        return _read_leaf(document, n_features)
    spans = tuple(slice(start, stop) for start, stop in document["features"])
    if not all(0 <= span.start <= span.stop <= n_features for span in spans):
        raise ValueError("a part reads features out of range")
    pairs = zip(document["leaves"], spans, strict=True)
    leaves = tuple(_read_leaf(leaf, span.stop - span.start) for leaf, span in pairs)
    head, width = head_from_json(document["head"], sum(leaf.n_outputs for leaf in leaves))
    return Composite(leaves, spans, head, width)


def _read_leaf(document: Json, n_features: int) -> Leaf:
    for kind in Leaf.__subclasses__():
        if kind.saved_as == document["type"]:
            return kind.from_json(document, arrays.from_list, n_features)
    raise ValueError(f"there is no expression {document['type']!r}")


def head_to_json(head: heads.Head) -> Json:
    match head:
        case heads.Affine():
            weights, intercept = map(arrays.to_list, (head.weights.ravel(), head.intercept))
            return {"type": "affine", "weights": weights, "intercept": intercept}
        case heads.Linked():
            return {"type": "link"} | link_to_json(head.link)
        case heads.Product():
            return {"type": "product"}
        case heads.Chain():
            return {"type": "chain", "steps": list(map(head_to_json, head.steps))}
        case heads.Parallel():
            parts = list(map(head_to_json, head.heads))
            return {"type": "parallel", "heads": parts, "widths": list(map(int, head.widths))}
    raise NotPortableError(f"the step {type(head).__name__}")


def head_from_json(document: Json, width: int) -> tuple[heads.Head, int]:
    """Read a head over so many scores, and count its outputs."""
    match document["type"]:
        case "affine":
            intercept = read_finite(document["intercept"], arrays.from_list)
            weights = read_finite(document["weights"], arrays.from_list)
            return heads.Affine(weights.reshape(width, len(intercept)), intercept), len(intercept)
        case "link":
            link = link_from_json({key: document[key] for key in document.keys() - {"type"}})
            return heads.Linked(link), link(np.ones((1, width))).shape[1]
        case "product" if width % 2 == 0:
            return heads.Product(), width // 2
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
    if not link.is_portable:
        raise NotPortableError(f"a link with a function of its own ({link.unscaled.kind})")
    return links.to_json(link)


def link_from_json(document: Json) -> links.Link:
    """Read a link by its kind and parameters, or by the name that spells it out in format 1."""
    name = document["name"] if "name" in document else document["kind"]
    link = links.named(name) if "name" in document else links.from_json(document)
    if link == links.UNKNOWN and name != "unknown":
        raise ValueError(f"there is no link {name!r}")
    return replace(link, gives_probability=bool(document["gives_probability"]))
