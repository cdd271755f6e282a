"""The commands and settings that the manual shows are ones that the exporter takes."""

import re
import shlex

import pytest

from hip_exporter.cli.main import _parse
from hip_exporter.config.file import read_file
from hip_exporter.config.keys import KEYS
from hip_exporter.errors import UserError
from rigs import manual
from rigs.tools import REPOSITORY

PAGES = sorted([REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")])
SECTIONS = {name.partition(".")[0] for name in KEYS}
_COMMAND = re.compile(r"(?m)(?:^ *(?:\$ |sudo |\.venv/bin/)?| -- )hip-exporter( [^#|>\n]*)")


def blocks(language):
    for page in PAGES:
        yield from manual.blocks(page, language)


def refusal(command):
    try:
        _parse(shlex.split(command))
    except UserError as error:
        return str(error)


def test_every_command_in_an_example_parses():
    commands = [command for block in blocks("sh|console") for command in _COMMAND.findall(block)]
    assert len(commands) > 20
    assert {command: why for command in commands if (why := refusal(command))} == {}
    assert "--levell" in refusal("check --levell deep")


def test_every_example_of_settings_loads(tmp_path):
    examples = [block for block in blocks("yaml") if block.partition(":")[0] in SECTIONS]
    assert len(examples) > 3
    for example in examples:
        (tmp_path / "config.yaml").write_text(example)
        assert read_file(str(tmp_path / "config.yaml")), example


@pytest.mark.parametrize("page", sorted(REPOSITORY.glob("docs/*.md")), ids=lambda page: page.name)
def test_the_readme_leads_to_every_page(page):
    assert f"(docs/{page.name})" in (REPOSITORY / "README.md").read_text()
