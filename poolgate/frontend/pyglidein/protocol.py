"""pyglidein's version 1 protocol, which is JSON-RPC 2.0 with no batches."""

import json
import logging
from typing import Any, Protocol

from poolgate.errors import PoolgateError, on_one_line
from poolgate.frontend.pyglidein.ledger import Report

log = logging.getLogger(__name__)

MAX_COUNT = 10**7
Reply = tuple[dict[str, Any], int]  # with its HTTP status


class Methods(Protocol):
    def get_state(self, name: str) -> list[dict[str, int | None]]: ...
    def monitoring(self, name: str, report: Report) -> None: ...


def answer(methods: Methods, client: str, body: bytes) -> Reply:
    try:
        request = json.loads(body)
    except ValueError, RecursionError:
        return refusal(-32700, "the request is not JSON")
    if not isinstance(request, dict) or request.get("jsonrpc") not in ("2.0", 2.0):
        return refusal(-32600, "the request is not one JSON-RPC 2.0 call")
    call_id = request.get("id") if type(request.get("id")) in (int, str) else None
    method = request.get("method")
    if not isinstance(method, str):
        return refusal(-32600, "the request names no method", call_id)
    if method not in ("get_state", "monitoring"):
        return refusal(-32601, "the methods are get_state and monitoring", call_id)
    try:
        report = read_report(request.get("params")) if method == "monitoring" else None
    except ValueError as reason:
        return refusal(-32602, str(reason), call_id)
    result: object = ""
    try:
        if report:
            methods.monitoring(client, report)
        else:
            result = methods.get_state(client)
    except (PoolgateError, OSError) as error:
        log.warning("%s: cannot answer: %s", client, on_one_line(error))
        return refusal(-32000, "the server cannot see its pool, or save its state", call_id, 503)
    return {"jsonrpc": "2.0", "result": result, "id": call_id}, 200


def refusal(code: int, message: str, call_id: object = None, status: int = 400) -> Reply:
    return {"jsonrpc": "2.0", "error": {"code": code, "message": message}, "id": call_id}, status


def read_report(params: object) -> Report:
    """Clients from 1.1 on nest their counts, by partition; older ones send them flat."""
    metrics = params.get("metrics", params) if isinstance(params, dict) else None
    if not isinstance(metrics, dict):
        raise ValueError("params and metrics must be objects")
    launched, idle = _total(metrics, "glideins_launched"), _total(metrics, "glideins_idle")
    waits = metrics.get("max_idle_time")  # only a hint, and negative if its clocks disagree
    wait = waits.get("Cluster") if isinstance(waits, dict) else None
    # A new client that launches nothing may leave the count out.
    launched = launched if metrics is params else launched or 0
    return Report(launched, idle, wait if type(wait) is int and wait > 0 else 0)


def _total(metrics: dict[str, Any], name: str) -> int | None:
    value = metrics.get(name, {})
    counts = list(value.values()) if isinstance(value, dict) else [value]
    if not all(type(count) is int and 0 <= count <= MAX_COUNT for count in counts):
        raise ValueError(f"{name} must be a count up to {MAX_COUNT}, or one for each partition")
    return sum(counts) if counts else None
