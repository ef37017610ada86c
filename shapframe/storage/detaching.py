"""Detach a prepared explainer from its model's library, so that a worker or a file can take it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.binding.prepared import PreparedExplainer
from shapframe.core import links
from shapframe.core.columns import fits_float32
from shapframe.core.derivation import Derivation
from shapframe.games.problem import Problem
from shapframe.models.composition import Composition, MembersEncoder
from shapframe.models.derived import DerivedColumns, DerivedEncoder
from shapframe.models.expressions import Composite
from shapframe.models.inputs import without_absent
from shapframe.models.model import FLOAT32, Calls, Member, Model, Replica, Signature, Structure
from shapframe.models.output import ModelOutput
from shapframe.runtime.progress import progress_bar
from shapframe.storage import expression_json
from shapframe.storage.copying import copy_encoder
from shapframe.storage.encoders import NotPortableError, PortableEncoder
from shapframe.storage.staged_encoders import Encoder, Stage, StagedEncoder


def detach(prepared: PreparedExplainer, example: pd.DataFrame | None = None) -> PreparedExplainer:
    """Return the same explainer on shapframe's own copy of each model.

    `example` has further rows that show the columns' dtypes and labels. None of them is kept.
    """
    first = next(iter(prepared.solvers.values())).problem
    with progress_bar(None, "Copying the model", first.options.progress):
        problems = detached_problems(prepared, example)
    return PreparedExplainer(problems, players=prepared.players if prepared.several else None)


def detached_problems(
    prepared: PreparedExplainer, example: pd.DataFrame | None
) -> dict[str, Problem]:
    """Each method's problem on a copy of its model. Methods that share a model share its copy."""
    if prepared.axis is not None:
        raise ValueError("An explainer with a further axis, as for interactions, cannot be saved.")
    problems = {label: solver.problem for label, solver in prepared.solvers.items()}
    copies: dict[tuple[int, bool], Model] = {}
    detached = {}
    for label, problem in problems.items():
        output = problem.model_output
        try:
            if output.linked and output.model.link == links.UNKNOWN:
                raise NotPortableError("an unknown link to its response")
            if (key := (id(output.model.calls.raw), output.scale == "link")) not in copies:
                rows = _valid_rows(output, problems.values(), example)
                # A score stands for the model around it too, so it keeps a response.
                is_score = output.scale == "link" and output.model.link != links.IDENTITY
                copies[key] = _detached_model(output.model, rows, is_score)
        except NotPortableError as part:
            raise ValueError(
                f"This {output.model.kind} cannot be saved: it has {part}. A file holds trees, "
                "additive models, dense networks and RBF kernels, and their sums, products and "
                "links, behind common encoders, scalers and imputers. If a function or a step of "
                "your own computes columns, leave it out and pass the rest of the model to "
                "sf.derive, with each column as an expression: "
                "sf.derive(pipeline[1:], ltv='loan / price')."
            ) from None
        chosen = output.labels if output.has_output_axis else output.labels[0]
        options = replace(problem.options, background=None, features=None, output=chosen)
        background = problem.background.reset_index(drop=True)
        copied = ModelOutput(copies[key], output.inputs, output.scale, chosen, background)
        detached[label] = replace(
            problem, options=options, model_output=copied, background=background
        )
    return detached


def on_replica(model: Model, has_response: bool) -> Model:
    """The same model, predicting by its replica alone."""
    replica = model.replica
    assert replica is not None
    response = partial(_response, replica, model.link) if has_response else None
    return replace(
        model.with_outputs(replica.expression.n_outputs),
        calls=Calls(replica.predict, response),
        background=None,
        refine=None,
        is_replica=True,
    )


def _response(replica: Replica, link: links.Link, frame: pd.DataFrame) -> Floats:
    return link(replica.predict(frame))


def _detached_model(model: Model, rows: pd.DataFrame, is_score: bool = False) -> Model:
    """Copy a model, with its members and its score. `rows` are valid rows of its columns."""
    if (replica := model.replica) is None:
        raise NotPortableError(_opaque_part(model))
    # Writing refuses a link or a head that would call the library.
    expression_json.link_to_json(model.link)
    if isinstance(replica.expression, Composite):
        expression_json.head_to_json(replica.expression.head)
    encoder = _portable_encoder(replica, model.signature, rows)
    structure: Structure = (copied := replace(replica, encode=encoder))
    if isinstance(model.structure, Composition):
        members = tuple(_detached_member(member, rows) for member in model.structure.members)
        structure = replace(model.structure, members=members, joined=copied)
    score = None
    with suppress(NotPortableError):  # A problem that needs the score copies it as its model.
        score = model.score and _detached_model(model.score, rows)
    signature = Signature(
        tuple(rows.columns),
        optional=model.signature.optional,
        levels=dict(model.signature.levels),
        derivations=model.signature.derivations,
    )
    detached = replace(model, signature=signature, structure=structure, score=score)
    return on_replica(detached, is_score or model.calls.response is not None)


def _detached_member(member: Member, rows: pd.DataFrame) -> Member:
    part = member.select(rows)
    model = without_absent(member.model, list(part.columns))
    return Member(_detached_model(model, part), member.positions)


def _opaque_part(model: Model) -> str:
    members = model.structure.members if isinstance(model.structure, Composition) else ()
    kinds = [member.model.kind for member in members if member.model.replica is None]
    reason = model.structure.opaque and model.structure.opaque.reason
    part = f"the member {kinds[0]}" if kinds else "a form that is neither trees nor additive"
    return reason or part


def _portable_encoder(replica: Replica, signature: Signature, rows: pd.DataFrame) -> Encoder:
    """Expressions are kept as they are written. What follows them is copied column by column."""
    names = tuple(rows.columns)
    match replica.encode:
        case PortableEncoder() | StagedEncoder() as portable:
            return portable
        case DerivedEncoder(step, inner, of_inner):
            step = replace(step, inputs=step.names_of(rows))
            encoder = _portable_encoder(inner, of_inner, step(rows))
            return StagedEncoder(names, (Stage(step, encoder),))
        case MembersEncoder(members) if signature.derivations:
            return StagedEncoder(names, tuple(_stage_of(member, rows) for member in members))
    return _verified_encoder(replica, signature, rows)


def _stage_of(member: Member, rows: pd.DataFrame) -> Stage:
    part = member.select(rows)
    model = without_absent(member.model, list(part.columns))
    assert model.replica is not None
    step = DerivedColumns(Derivation(), tuple(rows.columns), tuple(part.columns))
    return Stage(step, _portable_encoder(model.replica, model.signature, part))


def _verified_encoder(
    replica: Replica, signature: Signature, rows: pd.DataFrame
) -> PortableEncoder:
    """A copy of the encoder that leads to the same margins on all the rows."""
    expression, matrix = replica.expression, replica.encode(rows)
    expected = expression.predict(matrix, 1)
    has_float32 = any(dtype == np.float32 for dtype in rows.dtypes)
    precision = FLOAT32 if has_float32 else 2.0**-38
    if replica.precision >= FLOAT32 and fits_float32(matrix).all():
        precision = 16 * FLOAT32  # An encoder that rounds a column before it centres it loses more.
    slack = expression.rounding(matrix, expected, precision)
    for single in (False, True)[: 1 + has_float32]:
        encoder = copy_encoder(replica, signature, rows, single)
        if (np.abs(expression.predict(copied := encoder(rows), 1) - expected) <= slack).all():
            return encoder
    feature = np.isclose(copied, matrix, equal_nan=True).all(axis=1).argmin()
    name = rows.columns[encoder.sources[feature]]
    raise NotPortableError(f"an encoding of column {name!r} that no table or formula reproduces")


def _valid_rows(
    output: ModelOutput, problems: Iterable[Problem], example: pd.DataFrame | None
) -> pd.DataFrame:
    """All the rows of the model's columns that are at hand, or else one that is made up."""
    backgrounds = [p.background for p in problems if {*output.inputs} <= {*p.background.columns}]
    parts = [output.select(background) for background in backgrounds if len(background)]
    if example is not None and len(example):
        parts.append(example.reindex(columns=output.inputs))
    return pd.concat(parts, ignore_index=True) if parts else _plain_row(output, backgrounds[0])


def _plain_row(output: ModelOutput, empty: pd.DataFrame) -> pd.DataFrame:
    """A row of ones and known labels, in the dtypes of a frame that has no rows."""
    data, levels = {}, output.model.signature.levels
    for i, (_, values) in enumerate(output.select(empty).items()):
        is_category = isinstance(values.dtype, pd.CategoricalDtype)
        known = list(values.cat.categories if is_category else levels.get(i, ()))
        data[i] = pd.Series(known[:1], dtype=values.dtype) if known else pd.Series([1.0])
    row = pd.DataFrame(data).set_axis(output.select(empty).columns, axis=1)
    try:
        output.model.calls.raw(row.copy())
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"This {output.model.kind} does not record what its columns hold, so it cannot be "
            "saved without rows that show it. Pass background=, or explain some rows first."
        ) from error
    return row
