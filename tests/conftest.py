import os
import random

import pytest
from hypothesis import HealthCheck, settings

from rigs import tools
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.staged import Stage

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    """The default `path.cache`. All of xdist's workers share it, so that kernels are built once a run."""
    own = tmp_path_factory.getbasetemp()
    return (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache/hip-exporter"


@pytest.fixture(autouse=True, scope="session")
def _own_folders(tmp_path_factory, kernel_cache):
    """Keep state and compiled kernels out of the home folder."""
    os.environ["HIP_EXPORTER_RIGS"] = str(tools.RIGS)
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of a thousand children compiles the package
    os.environ["XDG_CACHE_HOME"] = str(kernel_cache.parent)
    os.environ["HIP_EXPORTER_CONFIG_FILE"] = ""  # nor read the settings of a service on this machine
    for inherited in ("STATE_DIRECTORY", "CACHE_DIRECTORY", "RUNTIME_DIRECTORY", "NOTIFY_SOCKET"):
        os.environ.pop(inherited, None)


@pytest.fixture(autouse=True)
def _same_chances():
    """The engine draws when a GPU's first deep probe is due, and now and then that is at once."""
    random.seed(0)


@pytest.fixture
def tree(tmp_path):
    return AmdTree(tmp_path / "sys", [MI300X] * 2)


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path)
