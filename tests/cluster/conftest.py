import os

import pytest

from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.cluster import one_node


@pytest.fixture(scope="session")
def gpus(tmp_path_factory):
    """Four that the device plugin offers, and a fifth that is the node's own."""
    return AmdTree(tmp_path_factory.mktemp("sys"), [MI300X] * 5)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, gpus):
    if not os.environ.get("HIP_EXPORTER_TEST_CLUSTER"):
        pytest.skip("only `make test-cluster` starts a kubelet")
    with one_node(tmp_path_factory.mktemp("cluster"), gpus.root, gpus.addresses[:4]) as cluster:
        yield cluster


@pytest.fixture
def namespace(cluster, gpus):
    name = cluster.namespace("privileged")
    yield name
    cluster.helm("uninstall", "gpus", "--namespace", name)
    cluster.kubectl("delete", "pods", "--all", "--namespace", name)
    # The node would otherwise hand its faults to the next test.
    kept = "/var/lib/hip-exporter", "/var/lib/amd-metrics-exporter"
    cluster.sandbox.run("find", *kept, "-mindepth", "1", "-delete")
    for gpu in gpus.gpus:
        gpu.report_uncorrectable(0)
