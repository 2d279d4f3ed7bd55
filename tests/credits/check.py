"""Checks loadline's gRPC client against grpcio, with a server made from schemas/credits.proto.

Usage: check.py PATH-TO-ask_credits. It needs grpcio, grpcio-tools and openssl.
"""

import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "schemas"))
messages, services = grpc.protos_and_services("credits.proto")
finished = threading.Event()

EXPECTED = {
    "rich": "allowed",
    "poor": "refused: acme has too few for 5000000000",
    "silent": "refused: Quota exceeded",
    "broken": "failed: the credit service gave no answer: it answered gRPC status 13: out of order",
    "slow": "failed: the credit service gave no answer",
}


class Service:
    def CheckQuota(self, request: Any, context: grpc.ServicerContext) -> Any:
        assert request.resource_type == messages.RESOURCE_TYPE_K8S_NODE
        assert request.quantity == 1
        if request.project_id == "broken":
            context.abort(grpc.StatusCode.INTERNAL, "out of order")
        if request.project_id == "slow":
            finished.wait()
        reason = f"{request.org_id} has too few for {request.estimated_cost}"
        return messages.CheckQuotaResponse(
            allowed=request.project_id == "rich",
            reason=reason if request.project_id == "poor" else "",
        )


def main(client: str, folder: Path) -> int:
    key, certificate = folder / "key", folder / "certificate"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=credits"
    make += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    files = ["-keyout", str(key), "-out", str(certificate)]
    subprocess.run(make.split() + files, check=True, capture_output=True)

    server = grpc.server(ThreadPoolExecutor(max_workers=4))
    services.add_CreditServiceServicer_to_server(Service(), server)
    tls = grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
    ports = {
        "http": server.add_insecure_port("127.0.0.1:0"),
        "https": server.add_secure_port("127.0.0.1:0", tls),
    }
    server.start()
    wrong = 0
    for scheme, port in ports.items():
        for project, expected in EXPECTED.items():
            ask = [
                client,
                f"{scheme}://127.0.0.1:{port}",
                "acme",
                project,
                "5000000000",
            ]
            trusting = {**os.environ, "SSL_CERT_FILE": str(certificate)}
            ran = subprocess.run(ask, check=False, capture_output=True, env=trusting)
            said = (ran.stdout + ran.stderr).decode().strip()
            print(f"{scheme} {project}: {said}")
            wrong += not said.startswith(expected)
    finished.set()
    server.stop(None)
    print(f"{wrong} wrong")
    return 1 if wrong else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(sys.argv[1], Path(scratch)))
