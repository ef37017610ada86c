"""Save reasons for denial, and mount their service in an application of your own.

    python serve_reasons.py --serve 8000
    curl 127.0.0.1:8000/credit/reasons -d '{"income": 30, "debt_ratio": 0.6, "history": 2, ...}'

The page is then at http://127.0.0.1:8000/credit/. For the service alone, `shapframe serve FILE`
is enough. Without --serve, this answers two requests of its own and stops, which needs httpx.
"""

import argparse
import tempfile
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

import shapframe as sf


def prepare(path):
    """Done once, where the model is trained."""
    past = sf.make_credit(5_000, seed=0)
    model = past.xai.fit("repaid", features=sf.LEGIT)
    codes = {"R1": ["income", "employment"], "R2": ["history", "late_payments"]}
    wording = {"R1": "Income or employment", "R2": "Credit history", "debt_ratio": "Existing debt"}
    sf.DenialReasons(model, 0.6, codes=codes, wording=wording, resamples=0).save(path)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--serve", type=int, metavar="PORT", help="keep serving on this port")
port = parser.parse_args().serve
with tempfile.TemporaryDirectory() as folder:
    prepare(Path(folder, "reasons.json"))
    reasons = sf.load_explainer(Path(folder, "reasons.json"))

rows = sf.make_credit(1_000, seed=1)[sf.LEGIT]
site = Starlette(routes=[Mount("/credit", sf.app(reasons, rows))])
if port:
    uvicorn.run(site, port=port, access_log=False)
else:
    from starlette.testclient import TestClient

    applicant = {"income": 30, "debt_ratio": 0.6, "history": 2, "late_payments": 3, "employment": 1}
    records = applicant | {"id": "A-17"}, applicant | {"income": "lots"}
    responses = [TestClient(site).post("/credit/reasons", json=record) for record in records]
    answers = [(response.status_code, response.json()) for response in responses]
    print(*answers, sep="\n")
