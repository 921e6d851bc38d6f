"""Ways to start pilots. Other packages add theirs under the entry point `poolgate.backends`."""

from poolgate.frontend.backends.cloud import CloudBackend
from poolgate.frontend.backends.condor import CeBackend, ScheddBackend
from poolgate.frontend.backends.interface import Backend, Context
from poolgate.frontend.backends.local import LocalBackend
from poolgate.frontend.backends.slurm import SlurmBackend
from poolgate.policy.backends import BackendSettings, plugin_backend

_BUILT_IN: dict[str, type[Backend]] = {
    "ce": CeBackend,
    "schedd": ScheddBackend,
    "local": LocalBackend,
    "slurm": SlurmBackend,
    "cloud": CloudBackend,
}


def backend_for(settings: BackendSettings, context: Context) -> Backend:
    kind = _BUILT_IN.get(settings.type) or plugin_backend(settings.type)
    backend: Backend = kind(settings, context)
    return backend
