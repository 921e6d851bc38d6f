"""`poolgate serve`. A client's secret is in its URL's query, which nothing here logs."""

import logging

import flask
from waitress.server import create_server

from poolgate.errors import PoolgateError
from poolgate.frontend.lease import only_frontend
from poolgate.frontend.pyglidein import protocol
from poolgate.frontend.pyglidein.service import Service

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 1024**2


def make_app(service: Service) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)

    @app.post("/jsonrpc")
    def jsonrpc() -> protocol.Reply:
        if not (client := service.client_with(flask.request.args.get("key", ""))):
            log.warning("refused %s: its address has no known ?key=", flask.request.remote_addr)
            return protocol.refusal(-32001, "the address needs ?key=SECRET", status=403)
        return protocol.answer(service, client, flask.request.get_data())

    return app


def serve(service: Service, address: str) -> None:
    with only_frontend(service.folder, 0, "`poolgate serve`"):
        try:
            server = create_server(
                make_app(service), listen=address, max_request_body_size=MAX_REQUEST_BYTES
            )
        except (OSError, ValueError) as error:
            raise PoolgateError(f"cannot listen on {address}: {error}") from None
        log.info("Serving pyglidein's clients at http://%s/jsonrpc?key=SECRET", address)
        server.run()
