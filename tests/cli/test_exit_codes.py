"""Exit 1 drains a node, so an error of our own gives 2, whatever else is broken."""

import os
import subprocess
import sys

import pytest


def exit_code(words, redirections, **env):
    command = ["sh", "-c", f'exec "$@" {redirections}', "-", sys.executable, "-m", "hip_exporter"]
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return subprocess.run([*command, *words.split()], env=inherited | env, check=False).returncode


@pytest.mark.parametrize(
    ("words", "redirections", "expected"),
    [
        ("serve --config.check", "2>/dev/full", 0),
        ("serve --config.check", ">/dev/full 2>&1", 2),
        ("--help", ">/dev/full", 2),
        ("status --no-such-flag", "2>/dev/full", 2),
        ("status --no-such-flag", ">&- 2>&-", 2),
    ],
)
def test_output_that_cannot_be_written(words, redirections, expected):
    assert exit_code(words, redirections) == expected


def test_a_broken_installation(tmp_path):
    (tmp_path / "msgspec.py").write_text("raise ImportError('half upgraded')")
    assert exit_code("check", "", PYTHONPATH=str(tmp_path)) == 2
