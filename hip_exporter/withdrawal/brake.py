"""Keeps the share of withdrawn nodes under withdraw.max_share, with no controller.

Each node says in a label whether it is withdrawn. It sets the label first and counts afterwards, and takes
the label back if there was no room. Of any nodes that try at once, the last to count sees all the others, so
the limit is never passed.
"""

import math
from typing import Any
from urllib.parse import urlencode

from msgspec import Struct

from hip_exporter.withdrawal.api_server import ApiServer, Node

LABEL = "hip-exporter/withdrawn"
# A row is about a fiftieth of its Node.
_AS_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"


class _Row(Struct):
    cells: list[Any]  # the name comes first


class _Table(Struct):
    rows: list[_Row] | None = None


class Count(Struct, frozen=True):
    """Of the GPU nodes on which a taint is turned on."""

    withdrawn: int  # but for this one
    nodes: int


def most_withdrawn(nodes: int, share: float) -> int:
    """A small cluster may still withdraw one node."""
    return max(math.floor(round(nodes * share, 6)), 1) if share else 0


def set_label(api: ApiServer, node: Node, value: str | None) -> Node:
    return node if node.metadata.labels.get(LABEL) == value else api.write_node(node, {LABEL: value})


def take_place(api: ApiServer, node: Node, share: float) -> tuple[Node, Count | None]:
    """Label the node as withdrawn, or else give the count that forbids it."""
    nodes = _count_others(api, LABEL) + 1
    most = most_withdrawn(nodes, share)
    withdrawn = _count_others(api, f"{LABEL}=true")
    if withdrawn < most:
        node = set_label(api, node, "true")
        withdrawn = _count_others(api, f"{LABEL}=true")
    if withdrawn < most:
        return node, None
    return set_label(api, node, "false"), Count(withdrawn, nodes)


def _count_others(api: ApiServer, selector: str) -> int:
    query = urlencode({"labelSelector": selector, "includeObject": "None"})
    rows = api.call("GET", f"/api/v1/nodes?{query}", _Table, accept=_AS_TABLE).rows or ()
    return sum(row.cells[:1] != [api.node_name] for row in rows)
