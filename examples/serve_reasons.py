"""Serve denial reasons over HTTP on this machine, from a saved file.

    python serve_reasons.py --serve 8000
    curl 127.0.0.1:8000/reasons -d '{"income": 30, "debt_ratio": 0.6, "history": 2, ...}'

Without --serve it answers two requests of its own, and stops.
"""

import argparse
import json
import tempfile
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import shapframe as sf

MOST_BYTES = 1_000_000


def prepare(path):
    """Done once, where the model is trained."""
    past = sf.make_credit(5_000, seed=0)
    model = past.xai.fit("repaid", features=sf.LEGIT)
    codes = {"R1": ["income", "employment"], "R2": ["history", "late_payments"]}
    wording = {"R1": "Income or employment", "R2": "Credit history", "debt_ratio": "Existing debt"}
    sf.DenialReasons(model, 0.6, codes=codes, wording=wording, resamples=0).save(path)


def server_for(reasons, port):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            try:
                size = int(self.headers.get("Content-Length", 0))
                if self.path != "/reasons" or not 0 < size <= MOST_BYTES:
                    raise ValueError("POST an applicant, or a list of them, to /reasons as JSON.")
                table = reasons(json.loads(self.rfile.read(size)))
                lines = table[["row", "rank", "feature", "reason", "probability", "omitted"]]
                status, body = 200, lines.to_json(orient="records")
            except (TypeError, ValueError) as error:
                status, body = 400, json.dumps({"error": str(error)})
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body.encode())

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def ask(port, applicant):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("POST", "/reasons", json.dumps(applicant))
    response = connection.getresponse()
    return response.status, json.load(response)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--serve", type=int, metavar="PORT", help="keep serving on this port")
port = parser.parse_args().serve
with tempfile.TemporaryDirectory() as folder:
    prepare(Path(folder, "reasons.json"))
    reasons = sf.load_explainer(Path(folder, "reasons.json"))

with server_for(reasons, port or 0) as server:
    if port:
        server.serve_forever()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    applicant = {"income": 30, "debt_ratio": 0.6, "history": 2, "late_payments": 3, "employment": 1}
    answers = [ask(server.server_port, one) for one in (applicant, applicant | {"income": "lots"})]
    server.shutdown()
print(*answers, sep="\n")
