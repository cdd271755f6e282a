"""Reads the commands and files that the manual tells people to type."""

import re

from rigs.tools import REPOSITORY


def blocks(page, language="sh"):
    """The fenced blocks of a page, which is a name under docs/ or a full path. `language` is a pattern."""
    return re.findall(rf"(?ms)^ *```(?:{language})\n(.*?)^ *```", (REPOSITORY / "docs" / page).read_text())


def block(page, words):
    """The one block of commands that holds these words."""
    (found,) = (one for one in blocks(page) if words in one)
    return found
