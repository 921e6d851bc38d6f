"""The few calls of Keystone and Nova that the cloud backend makes. A page holds two servers."""

import threading
import time
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

from flask import Flask, abort, request
from werkzeug.serving import make_server


@contextmanager
def openstack_api(secret):
    app, cloud = Flask(__name__), SimpleNamespace(servers={})

    @app.post("/v3/auth/tokens")
    @app.post("/identity/v3/auth/tokens")
    def log_in():
        if request.json["auth"]["identity"]["application_credential"]["secret"] != secret:
            abort(401)
        endpoint = {"interface": "public", "region": "cern", "url": f"{cloud.url}/nova"}
        catalog = [{"type": "compute", "name": "compute", "endpoints": [endpoint]}]
        token = {"expires_at": "2099-01-01T00:00:00Z", "catalog": catalog, "roles": []}
        return {"token": token}, 201, {"X-Subject-Token": "a-token"}

    @app.post("/nova/servers")
    def create():
        key = uuid.uuid4().hex
        cloud.servers[key] = request.json["server"] | {
            "id": key,
            "status": "BUILD",
            "fault": {"message": "No valid host was found."},
            "links": [{"rel": "self", "href": key}],
            "addresses": {},
            **dict.fromkeys(("created", "updated"), time.strftime("%FT%TZ", time.gmtime())),
            **dict.fromkeys(("hostId", "tenant_id"), "1"),
        }
        return {"server": {"id": key}}, 202

    @app.get("/nova/servers/detail")
    def page():
        keys, marker = list(cloud.servers), request.args.get("marker")
        keys = keys[keys.index(marker) + 1 if marker else 0 :][:2]
        links = [{"rel": "next", "href": f"{request.base_url}?marker={key}"} for key in keys[1:]]
        return {"servers": [cloud.servers[key] for key in keys], "servers_links": links}

    @app.get("/nova/servers/<key>")
    def show(key):
        return {"server": cloud.servers[key]}

    @app.delete("/nova/servers/<key>")
    def delete(key):
        if cloud.servers[key].get("locked"):
            return {
                "conflictingRequest": {"code": 409, "message": f"Instance {key} is locked"}
            }, 409
        del cloud.servers[key]
        return "", 204

    server = make_server("127.0.0.1", 0, app)
    cloud.url = f"http://127.0.0.1:{server.port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield cloud
    finally:
        server.shutdown()
