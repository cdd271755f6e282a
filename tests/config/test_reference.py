"""What follows from a setting's one declaration: its flag, its place in the example, and its reload."""

import argparse

import msgspec
import pytest
import yaml

from hip_exporter.config.flags import add_settings_flags
from hip_exporter.config.keys import KEYS, keep_until_restart
from hip_exporter.config.settings import Settings
from hip_exporter.health.rules import withdrawing_rules
from rigs.tools import REPOSITORY

EXAMPLE = (REPOSITORY / "config.example.yaml").read_text()


def dotted_keys(tree, prefix=""):
    for name, value in tree.items():
        if isinstance(value, dict) and value:
            yield from dotted_keys(value, f"{prefix}{name}.")
        else:
            yield prefix + name


def test_every_setting_has_a_key():
    assert list(KEYS) == list(dotted_keys(msgspec.to_builtins(Settings())))


def test_every_key_has_a_flag_with_help():
    parser = argparse.ArgumentParser()
    add_settings_flags(parser)
    text = parser.format_help()
    assert [key.flag for key in KEYS.values() if f"  {key.flag} " not in text] == []


@pytest.mark.parametrize("key", [key for key in KEYS.values() if key.has_default], ids=lambda key: key.name)
def test_the_default_that_help_shows_is_the_default(load, key):
    assert load(None, f"{key.flag}={key.default_text}") == Settings()


def test_the_example_holds_every_key_at_its_default(load):
    assert list(dotted_keys(yaml.safe_load(EXAMPLE))) == list(KEYS)
    assert load(EXAMPLE) == Settings()


def test_a_reload_takes_what_it_can_and_names_the_rest(load):
    new = load(None, "--probe.when=never", "--log.level=debug", "--log.format=json", "--withdraw.taint=true")
    kept, refused = keep_until_restart(Settings(), new)
    assert kept == load(None, "--probe.when=never", "--log.level=debug")
    assert refused == ["withdraw.taint", "log.format"]


@pytest.mark.parametrize(
    ("content", "deep_interval", "rules"),
    [
        ("probe.deep_interval:\nwithdraw.rules:", None, None),
        ("probe.deep_interval: 0\nwithdraw.rules: []", 0, ()),
        ("probe.deep_interval: 1d\nwithdraw.rules: hang", 86400, ("hang",)),
    ],
)
def test_an_unset_key_differs_from_one_set_to_nothing(load, content, deep_interval, rules):
    settings = load(content)
    assert (settings.probe.deep_interval_seconds, settings.withdraw.rules) == (deep_interval, rules)


def test_raising_a_rule_to_failed_withdraws_by_it_with_no_second_setting(load):
    assert "overheated" not in withdrawing_rules(load(None))
    assert {"overheated", "hang"} <= set(withdrawing_rules(load("health.severity: {overheated: failed}")))
    assert withdrawing_rules(load("health.severity: {overheated: failed}\nwithdraw.rules: hang")) == ("hang",)
