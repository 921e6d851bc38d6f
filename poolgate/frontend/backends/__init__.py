"""Ways to start pilots. Other packages add theirs under the entry point `poolgate.backends`."""

from poolgate.frontend.backends.condor import CeBackend, ScheddBackend
from poolgate.frontend.backends.interface import Backend, Context
from poolgate.frontend.backends.local import LocalBackend
from poolgate.policy.frontend import BackendSettings, plugin_backend

_BUILT_IN = {"ce": CeBackend, "schedd": ScheddBackend, "local": LocalBackend}


def backend_for(settings: BackendSettings, context: Context) -> Backend:
    kind = _BUILT_IN.get(settings.type) or plugin_backend(settings.type)
    backend: Backend = kind(settings, context)
    return backend
