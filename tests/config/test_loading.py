import pytest
from hypothesis import given
from hypothesis import strategies as st

from hip_exporter.config.keys import KEYS
from hip_exporter.config.settings import GpuSettings, SampleSettings, Settings
from hip_exporter.errors import UserError

CLEAN = """\
sample:
  interval: 30s
gpus:
  expected: 8
  exclude:
    - "0000:03:00.0"
    - "0000:c1:00.0"
"""
MEANT = Settings(
    sample=SampleSettings(interval_seconds=30), gpus=GpuSettings(8, ("0000:03:00.0", "0000:c1:00.0"))
)
AS_TYPED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": "\ufeff" + CLEAN,
    "no last newline": CLEAN.rstrip(),
    "document marks": f"---\n{CLEAN}...\n",
    "empty sections and keys": CLEAN + "probe:\nlog: {}\npath: null\nweb:\n  listen_address: ~\n",
    "quoted numbers": CLEAN.replace("30s", '"30"').replace("8", "'8'"),
    "tab indents": CLEAN.replace("  ", "\t"),
    "tabs after colons and values": CLEAN.replace(": ", ":\t").replace("\n", "\t# why\n"),
    "pasted from a web page": CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
    "unquoted addresses": CLEAN.replace('"', ""),
    "upper case": CLEAN.replace("c1", "C1"),
    "no domain": CLEAN.replace('"', "").replace("0000:", ""),
    "nvidia-smi's domain": CLEAN.replace("0000:", "00000000:"),
    "an address twice": CLEAN + "    - 03:00.0\n",
    "dotted keys": "sample.interval: 30\ngpus.expected: 8\ngpus.exclude: [0000:03:00.0, 0000:c1:00.0]",
    "commas with no brackets": "sample: {interval: 30}\ngpus:\n  expected: 8\n  exclude: 03:00.0, c1:00.0",
    "json": '{"sample": {"interval": 30}, "gpus": {"expected": 8, "exclude": ["03:00.0", "c1:00.0"]}}',
}
ALIAS_BOMB = "gpus:\n  exclude:\n    - &a0 [x]\n" + "".join(
    f"    - &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(40)
)
FAULTS = {
    "misspelt key": (
        "sample:\n  intervall: 5s",
        "line 2: sample.intervall: unknown key; did you mean sample.interval?",
    ),
    "misspelt section": ("\nprobes:\n  when: idle", "line 2: probes: unknown key; did you mean probe?"),
    "flag's spelling": ("web:\n  listen-address: ':1'", "did you mean web.listen_address?"),
    "lost indent": ("log:\nlevel: info", "did you mean log.level?"),
    "no such key": ("log:\n  zzzzzz: 1", "use one of log.level, log.format"),
    "repeated key": (
        "log:\n  level: info\n  level: debug",
        "line 3: log.level: this key is already on line 2",
    ),
    "repeated section": (
        "log:\n  level: info\nlog:\n  format: json",
        "line 3: log: this key is already on line 1",
    ),
    "repeated with dots": ("log:\n  level: info\nlog.level: info", "already on line 2"),
    "off": (
        "probe:\n  when: off",
        "probe.when: 'off' is not a choice; give one of idle, steady, always, never",
    ),
    "misspelt rule": ("health.disabled_rules: [narow_link]", "did you mean narrow_link?"),
    "misspelt rule in a mapping": ("health:\n  severity:\n    hnag: failed", "line 3: health.severity.hnag"),
    "no such severity": ("health.severity: {hang: ok}", "give one of degraded, failed"),
    "severity with no rule": ("health.severity: failed", "write NAME=VALUE"),
    "two severities": (
        "health.severity: {hang: failed}\nhealth.severity.hang: degraded",
        "already on line 1",
    ),
    "path for a command": ("probe.ignore_processes: [/usr/bin/Xorg]", "with no path or pattern"),
    "pod with no namespace": ("attribution.ignore_pods: [dcgm-*]", "write NAMESPACE/NAME"),
    "unquoted pattern": ("attribution.ignore_pods:\n- */dcgm-*", "line 2: not valid YAML"),
    "not a switch": ("metrics.per_link: 2", "give one of true, false"),
    "list for a value": ("sample:\n  interval: [5s]", "sample.interval: expected one value, not a list"),
    "value for a section": ("sample: 5s", "line 1: sample: expected indented `key: value` lines"),
    "no space after a colon": ("sample:\n  interval:5s", "a space after each colon"),
    "not a number": ("gpus.expected: eight", "give a whole number from 0 to 4096"),
    "half a GPU": ("gpus.expected: 1.5", "give a whole number"),
    "zero interval": ("sample.interval: 0", "give a duration from 1ms to 1h"),
    "milliseconds as seconds": ("sample.interval: 15000", "out of range"),
    "not a temperature": ("health.overheated_margin_celsius: .nan", "give a number from 0 to 100"),
    "size with no unit": ("health.stranded_vram_bytes: 2", "give a size from 1MiB"),
    "index for an address": (
        "gpus:\n  exclude:\n  - 03:00.0\n  - 1",
        "line 4: gpus.exclude: '1' is not a PCI",
    ),
    "bare port": ("web.listen_address: 10942", "such as :10942"),
    "huge port": ("web.listen_address: ':70000'", "not a host and port"),
    "nul in a path": ('path.state: "/a\\0"', "is not a path"),
    "line break in a key": ('"a\\nb": 1', "'a\\nb': unknown key"),
    "bad indent": ("log:\n    level: info\n  format: json", "line 3: not valid YAML"),
    "open quote": ("log:\n  level: 'info\n", "from line 2"),
    "two documents": ("log:\n---\nlog:", "line 2: not valid YAML"),
    "impossible escape": ('log.level: "\\UFFFFFFFF"', "names no character"),
    "latin-1": (b"log:\n# caf\xe9", "line 2: not UTF-8"),
    "utf-16": (CLEAN.encode("utf-16"), "save the file as UTF-8"),
    "control character": ("log:\n\x1b", "line 2: remove the control character 0x1b"),
    "huge": ("#" * 300_000, "larger than the limit of 256 KiB"),
    "deep": ("log: " + "[" * 100_000, "more than 16 levels"),
    "wide": ("gpus.exclude: [" + "a," * 100_000 + "]", "4000 values"),
    "alias bomb": (ALIAS_BOMB, "line 3: gpus.exclude: expected one value, not a list"),
    "alias loop": ("web: &web {config: *web}", "web.config.config: unknown key"),
}


@pytest.mark.parametrize("content", AS_TYPED.values(), ids=AS_TYPED)
def test_a_file_as_people_type_it_works_like_the_clean_one(load, content):
    assert load(content) == MEANT


@pytest.mark.parametrize("content", [None, "", "# only a comment\n", "---\n", "\ufeff\r\n"])
def test_nothing_said_is_the_defaults(load, content):
    assert load(content) == Settings()


@pytest.mark.parametrize(("content", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_one_line_with_its_place_and_cure(load, content, message):
    with pytest.raises(UserError) as caught:
        load(content)
    assert message in str(caught.value)
    assert "config.yaml" in str(caught.value)
    assert str(caught.value).isprintable()


@pytest.mark.parametrize("file", ["/no/such/file", "/", "/dev/zero"])
def test_what_is_no_config_file_is_named(load, file):
    with pytest.raises(UserError, match=file):
        load(None, f"--config.file={file}")


def test_flags_win_over_the_file_and_the_last_flag_wins(load):
    settings = load(CLEAN, "--sample.interval=1s", "--sample.interval", "2s", "--sample.timeout=1m")
    assert settings.sample == SampleSettings(2, 60)
    assert settings.gpus == MEANT.gpus


def test_list_flags_add_up_and_replace_the_files_list(load):
    settings = load(CLEAN, "--gpus.exclude=05:00.0,0A:00.0", "--gpus.exclude=CPU")
    assert settings.gpus.exclude == ("0000:05:00.0", "0000:0a:00.0", "cpu")


def test_an_empty_flag_undoes_the_file(load):
    assert load(CLEAN, "--gpus.exclude=", "--gpus.expected=").gpus == GpuSettings()


@pytest.mark.parametrize("flag", ["--probe.standard-interval=soon", "--path.sysfs=", "--gpus.expected=-1"])
def test_a_bad_flag_is_named(load, flag):
    with pytest.raises(UserError, match=f"^{flag.partition('=')[0]}: "):
        load(None, flag)


@pytest.mark.parametrize(("text", "size"), [("2147483648", 2 << 30), ("512Mi", 512 << 20), ("1.5 GB", 1.5e9)])
def test_sizes_take_units(load, text, size):
    assert load(f"health.stranded_vram_bytes: {text}").health.stranded_vram_bytes == size


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("health:\n  severity:\n    hang: degraded\n    Overheated: FAILED\n    crash:", []),
        ("health.severity.hang: degraded\nhealth.severity: {overheated: failed}", []),
        ("health.severity: [hang=degraded, overheated = failed]", []),
        (None, ["--health.severity=hang=failed,overheated=failed", "--health.severity", "hang=degraded"]),
        ("health.severity: {crash: degraded}", ["--health.severity=hang=degraded, overheated=failed"]),
    ],
)
def test_a_mapping_is_read_in_each_of_its_spellings(load, content, flags):
    assert load(content, *flags).health.severity == {"hang": "degraded", "overheated": "failed"}


def test_an_empty_list_overrides_a_default_and_no_value_keeps_it(load):
    emptied = load("probe.ignore_processes: []", "--attribution.ignore-pods=")
    assert emptied.probe.ignore_processes == emptied.attribution.ignore_pods == ()
    assert "kwin_wayland" in load("probe.ignore_processes:").probe.ignore_processes


def test_a_command_name_is_kept_as_the_kernel_keeps_it(load):
    settings = load("probe.ignore_processes: Web Content, gnome-remote-desktop-daemon")
    assert settings.probe.ignore_processes == ("Web Content", "gnome-remote-de")


def test_a_switch_is_turned_on_by_its_flag_alone(load):
    assert load(None, "--metrics.per-link").metrics.per_link
    assert not load("metrics.per_link: on", "--metrics.per-link=false").metrics.per_link


PIECES = [
    *KEYS,
    "web",
    "log",
    "5s",
    "1",
    "\n",
    "\n  ",
    ": ",
    "- ",
    "&a ",
    "*a",
    "!!set ",
    "<<",
    *"[]{}?,'\"|\t%",
]


@pytest.mark.endurance
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12))
def test_any_file_gives_settings_or_one_line(load, pieces):
    try:
        outcome = load("".join(pieces))
    except UserError as error:
        outcome = str(error)
    assert isinstance(outcome, Settings) or outcome.isprintable()
