"""Calls the Kubernetes API server, as the Pod's service account. Every call blocks."""

import contextlib
import http.client
import os
import ssl
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct

from hip_exporter.errors import UserError

_Answer = TypeVar("_Answer")

_TIMEOUT_SECONDS = 10.0
_MOST_BYTES = 16 << 20
_JSON = "application/json"
_ADVICE: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "Check the Pod's service account token.",
    HTTPStatus.FORBIDDEN: "The service account needs the rights that the chart gives it, on its own node.",
    HTTPStatus.NOT_FOUND: "Check withdraw.node_name.",
}


class ApiError(Exception):
    """Its text names the cause. `status` is the server's, if it answered."""

    def __init__(self, text: str, status: int | None = None) -> None:
        super().__init__(text)
        self.status = status


class Condition(Struct, frozen=True, rename="camel"):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_heartbeat_time: str | None = None
    last_transition_time: str | None = None


class _Metadata(Struct, rename="camel"):
    resource_version: str
    uid: str = ""
    labels: dict[str, str] = {}


class _Spec(Struct):
    taints: list[dict[str, Any]] = []  # whole, since the others' are written back


class _Status(Struct):
    conditions: list[Condition] = []


class Node(Struct):
    metadata: _Metadata
    status: _Status
    spec: _Spec = msgspec.field(default_factory=_Spec)


class _Refusal(Struct):
    message: str


class ApiServer:
    def __init__(self, node_name: str | None, service_account: str) -> None:
        """Raises UserError outside a Pod."""
        self._host = os.environ.get("KUBERNETES_SERVICE_HOST", "")
        port = os.environ.get("KUBERNETES_SERVICE_PORT", "")
        if not self._host or not port.isdecimal() or int(port) > 65535:
            raise UserError(
                "a node condition or a taint needs the API server's address in KUBERNETES_SERVICE_HOST and "
                "KUBERNETES_SERVICE_PORT, as every Pod has it"
            )
        if not node_name:
            raise UserError("a node condition or a taint needs withdraw.node_name, or NODE_NAME")
        self.node_name = node_name
        self._port, self._account = int(port), Path(service_account)
        self._node_path = f"/api/v1/nodes/{quote(node_name, safe='')}"

    def read_node(self) -> Node:
        return self.call("GET", f"{self._node_path}/status", Node)

    def write_condition(self, node: Node, condition: Condition) -> None:
        """Fails with a conflict if the Node has changed since it was read, as does `write_node`."""
        version = {"resourceVersion": node.metadata.resource_version}
        change = {"metadata": version, "status": {"conditions": [condition]}}
        self.call("PATCH", f"{self._node_path}/status", Node, change)

    def write_node(self, node: Node, labels: dict[str, str | None] | None = None, **spec: object) -> Node:
        metadata = {"resourceVersion": node.metadata.resource_version, "labels": labels or {}}
        return self.call("PATCH", self._node_path, Node, {"metadata": metadata, "spec": spec})

    def call(
        self, method: str, path: str, kind: type[_Answer], body: object = None, accept: str = _JSON
    ) -> _Answer:
        """Raises ApiError."""
        headers = {
            "Accept": accept,
            "Content-Type": "application/strategic-merge-patch+json" if method == "PATCH" else _JSON,
            "User-Agent": "hip-exporter",
        }
        try:
            # The kubelet replaces both files while the Pod runs.
            headers["Authorization"] = f"Bearer {''.join((self._account / 'token').read_text().split())}"
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            tls.load_verify_locations(self._account / "ca.crt")
        except (OSError, ValueError) as error:
            text = f"path.service_account needs a token and a ca.crt: {error}"
            raise ApiError(text, HTTPStatus.UNAUTHORIZED) from None
        try:
            connection = http.client.HTTPSConnection(
                self._host, self._port, timeout=_TIMEOUT_SECONDS, context=tls
            )
            with contextlib.closing(connection):
                connection.request(method, path, None if body is None else msgspec.json.encode(body), headers)
                response = connection.getresponse()
                answer = response.read(_MOST_BYTES)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise ApiError(f"the API server at {self._host}:{self._port} gives no answer: {error}") from None
        if not HTTPStatus.OK <= response.status < HTTPStatus.MULTIPLE_CHOICES:
            raise _refusal(response.status, answer)
        try:
            return msgspec.json.decode(answer, type=kind)
        except msgspec.DecodeError as error:
            raise ApiError(f"the API server's answer is no {kind.__name__.lstrip('_')}: {error}") from None


def _refusal(status: int, answer: bytes) -> ApiError:
    try:
        said = msgspec.json.decode(answer, type=_Refusal).message[:400].rstrip(".")
    except msgspec.DecodeError:
        said = "it gave no reason"
    return ApiError(f"the API server answered {status}: {said}. {_ADVICE.get(status, '')}".strip(), status)
