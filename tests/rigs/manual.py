"""Reads the commands and files that the manual tells people to type."""

import re

from rigs.tools import REPOSITORY


def blocks(page, language="sh"):
    """The fenced blocks of a page under docs/."""
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)
