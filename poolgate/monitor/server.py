"""`poolgate serve`. A client's secret is in its URL's query, which nothing here logs."""

import hmac
import logging
import re
import threading
from contextlib import nullcontext
from pathlib import Path

import flask
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from waitress.server import BaseWSGIServer, MultiSocketServer, create_server

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, UsageError
from poolgate.frontend.lease import only_frontend
from poolgate.frontend.pyglidein import protocol
from poolgate.frontend.pyglidein.service import Service
from poolgate.monitor.explanations import Explanations, TooManyError
from poolgate.monitor.page import render_explanation
from poolgate.monitor.watcher import Views, Watcher
from poolgate.policy.lists import is_loopback
from poolgate.policy.schema import Policy
from poolgate.policy.secrets import read_secret

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 1024**2
MAX_CONNECTIONS, IDLE_SECONDS = 400, 30  # two addresses then fit in 1,024 descriptors
PAGE_APART = "127.0.0.1:11002"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_LOOPBACK = r"(127(\.\d+){3}|localhost|\[::1\]):\d+"
_BY_A_PROXY = ("Forwarded", "X-Forwarded-For", "X-Real-IP")
_NEEDS_A_PASSWORD = "the page shows people's names, so set monitor.password_file"


def _pyglidein_routes(service: Service) -> flask.Blueprint:
    routes = flask.Blueprint("pyglidein", __name__)

    @routes.post("/jsonrpc")
    def jsonrpc() -> protocol.Reply:
        if not (client := service.client_with(flask.request.args.get("key", ""))):
            log.warning("refused %s: its address has no known ?key=", flask.request.remote_addr)
            return protocol.refusal(-32001, "the address needs ?key=SECRET", status=403)
        return protocol.answer(service, client, flask.request.get_data())

    return routes


def _monitor_routes(watcher: Watcher, password: bytes | None) -> flask.Blueprint:
    routes, explanations = flask.Blueprint("monitor", __name__), Explanations(watcher)

    @routes.before_request
    def admit() -> flask.Response | None:
        request = flask.request
        if password:
            given = (request.authorization and request.authorization.password) or ""
            if not hmac.compare_digest(given.encode(), password):
                return _plain(
                    "a password is needed", 401, {"WWW-Authenticate": "Basic realm=poolgate"}
                )
        # Through a proxy, or from a web site that has pointed its own name at loopback.
        elif not is_loopback(request.host_url) or any(h in request.headers for h in _BY_A_PROXY):
            return _plain(f"for requests from other hosts, {_NEEDS_A_PASSWORD}", 403)
        return None

    @routes.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    def views() -> Views:
        return watcher.views() or flask.abort(
            _plain("there are no fresh figures; see the log", 503)
        )

    @routes.get("/")
    def overview() -> str:
        return views().page

    @routes.get("/metrics")
    def metrics() -> flask.Response:
        return flask.Response(views().metrics, content_type=CONTENT_TYPE_PLAIN_0_0_4)

    @routes.get("/explain")
    def explain() -> tuple[str, int]:
        job = flask.request.args.get("job", "").strip()[:100]
        try:
            found = explanations.of(job)
        except (UsageError, TooManyError) as error:
            return render_explanation(job, str(error)), 400 if error.exit_status == 2 else 429
        return render_explanation(job, found), 404 if isinstance(found, str) else 200

    return routes


def _plain(text: str, status: int, headers: dict[str, str] | None = None) -> flask.Response:
    return flask.Response(f"{text}\n", status, headers, mimetype="text/plain")


def _listen(address: str, *blueprints: flask.Blueprint) -> BaseWSGIServer | MultiSocketServer:
    app = flask.Flask(__name__, static_folder=None)
    for routes in blueprints:
        app.register_blueprint(routes)
    try:
        return create_server(
            app,
            listen=address,
            max_request_body_size=MAX_REQUEST_BYTES,
            threads=16,
            connection_limit=MAX_CONNECTIONS,
            channel_timeout=IDLE_SECONDS,
            cleanup_interval=5,
            asyncore_use_poll=True,
            clear_untrusted_proxy_headers=False,
        )
    except (OSError, ValueError) as error:
        raise PoolgateError(f"cannot listen on {address}: {error}") from None


def serve(
    policy: Policy, path: Path, host: Host, address: str, page_address: str | None = None
) -> None:
    file = policy.monitor.password_file
    password = read_secret("monitor.password_file", file) if file else None
    service = Service(policy, host) if policy.pyglidein else None
    # pyglidein's clients come through a proxy, which may pass on any request as if it were local.
    page = page_address or (PAGE_APART if service and not password else address)
    if not password and not re.fullmatch(_LOOPBACK, page):
        raise UsageError(f"{page} is not loopback's HOST:PORT; {_NEEDS_A_PASSWORD}")
    watcher = Watcher(policy, path, host)
    clients = [_pyglidein_routes(service)] if service else []
    viewers = _monitor_routes(watcher, password)
    with only_frontend(service.folder, 0, "`poolgate serve`") if service else nullcontext():
        is_apart = bool(service) and (page != address or not password)
        server = _listen(address, *clients) if is_apart else _listen(page, *clients, viewers)
        serving = f"Serving the page at http://{page}/, and metrics at /metrics"
        try:
            if is_apart:
                threading.Thread(target=_listen(page, viewers).run, daemon=True).start()
        except PoolgateError as error:
            if page_address:
                raise
            serving = f"There is no page: {error}; give --page-listen"
        watcher.start()
        if service:
            log.info("Serving pyglidein's clients at http://%s/jsonrpc?key=SECRET", address)
        log.info("%s", serving)
        server.run()
