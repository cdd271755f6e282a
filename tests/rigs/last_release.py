"""The source of the last release, from this clone's history."""

import subprocess

import pytest

from rigs.tools import REPOSITORY

COMMIT = "aea6415"  # 0.2.0


def unpack(folder):
    archive = subprocess.run(["git", "archive", COMMIT], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone's history does not reach {COMMIT}")
    subprocess.run(["tar", "--extract", f"--directory={folder}"], input=archive.stdout, check=True)
    return folder
