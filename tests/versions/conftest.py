import pytest

from tests.versions.builds import VERSIONS, host_with, install


@pytest.fixture(scope="session", params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture(scope="session")
def other(version):
    host = host_with(install(version) / "bin").with_config("/dev/null")
    assert f"CondorVersion: {version}." in host.run("condor_version")
    return host
