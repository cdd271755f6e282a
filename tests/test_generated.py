"""The generated files are what today's rules, settings and metrics make."""

import pytest

import generate


@pytest.mark.parametrize("maker", generate.MAKERS)
def test_no_generated_file_is_stale(maker):
    if maker == "dashboards":
        pytest.importorskip("grafana_foundation_sdk", reason="`make lint` installs it, from Python 3.11 on")
    assert [path.name for path in generate.stale_files(maker)] == [], "run `make docs`"


def test_an_edited_or_missing_file_is_stale(tmp_path, monkeypatch):
    monkeypatch.setattr(generate, "ROOT", tmp_path)
    (tmp_path / "config.example.yaml").write_text("log: {level: debug}\n")
    assert {path.name for path in generate.stale_files("settings")} == {"config.example.yaml", "settings.md"}
