"""A prepared explainer as an HTTP service, with a page for asking "what if?"."""

from collections.abc import Collection, Hashable
from typing import TYPE_CHECKING, Literal

import pandas as pd

from shapframe.core.boundary import takes_any_frame
from shapframe.decisions.denial import DenialReasons
from shapframe.errors import import_extra, require_count
from shapframe.explainers.explainer import Explainer
from shapframe.service.served import ServedModel

if TYPE_CHECKING:
    from starlette.applications import Starlette

MAX_BYTES = 1_000_000


@takes_any_frame
def app(
    prepared: Explainer | DenialReasons,
    rows: pd.DataFrame | None = None,
    *,
    id: Hashable = None,
    token: str | Literal[False] | None = None,
    hosts: Collection[str] = (),
    max_bytes: int = MAX_BYTES,
) -> "Starlette":
    """An ASGI application that explains records, with a page for asking "what if?".

    It answers `POST /explain`, `POST /reasons`, `GET /health` and `GET /openapi.json`, and has its
    page at `/`. Any ASGI server runs it, and another application may mount it under a prefix. It
    needs the `serve` extra.

    Parameters
    ----------
    prepared
        An `Explainer` or `DenialReasons`, live or from `load_explainer`. Only the latter has a
        cutoff, and so reasons and a way to approval.
    rows
        The rows that the page lists, with all their columns. Without them, the page starts from a
        typical record.
    id
        The field that names a record, which comes back in its lines as "id" always does. If `rows`
        has such a column, it names them on the page in place of their index.
    token
        The secret that every request must bring: as a bearer token, or as the password that a
        browser asks for. Without one, only requests to a loopback address are answered. False
        answers all, for an application around this one that decides who may call.
    hosts
        The names by which the service is reached, beside "localhost" and its own address. A request
        with any other Host header is refused. A name may hold `*`.
    max_bytes
        The longest body of a request.

    Returns
    -------
    starlette.applications.Starlette

    See Also
    --------
    load_explainer : Read a saved explainer, or saved reasons.

    Examples
    --------
    >>> from starlette.testclient import TestClient
    >>> import shapframe as sf
    >>> df = sf.make_credit(2000, seed=0)
    >>> model = df.xai.fit("repaid", features=["income", "late_payments"], n_trees=40)
    >>> client = TestClient(sf.app(sf.DenialReasons(model, 0.6, reference="all", resamples=0)))
    >>> lines = client.post("/reasons", json={"id": "A7", "income": 55, "late_payments": 4}).json()
    >>> [(line["id"], line["reason"]) for line in lines]
    [('A7', 'late_payments: 4')]
    """
    import_extra("starlette", "serve")
    from shapframe.service.access import Access
    from shapframe.service.routes import application

    require_count("max_bytes", max_bytes, 1)
    access = Access(token, hosts)
    return application(ServedModel(prepared, rows), rows, id, access, max_bytes)
