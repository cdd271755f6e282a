"""What this machine is called."""

import os


def host_name() -> str:
    """A Pod's own name is not its node's, so the chart sets NODE_NAME."""
    return os.environ.get("NODE_NAME") or os.uname().nodename
