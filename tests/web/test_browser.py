"""The status page in a real browser."""

import dataclasses

import pytest
from msgspec.structs import replace

from hip_exporter.model.holders import Pod
from hip_exporter.model.probe import Skip
from hip_exporter.model.snapshot import ProbeStatus, Snapshot
from rigs import snapshots
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.browser import chromium
from rigs.daemon import Daemon, eventually
from rigs.kubelet import Kubelet
from rigs.web import Served, password_hash

pytestmark = pytest.mark.tools

NAME = "<img src=x onerror=\"document.title='owned'\"> & 'a\\b'\n</details><h1>"
# The least contrast between any text and what is behind it, by WCAG's formula.
LEAST_CONTRAST = """() => {
  const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const light = colour => {
    pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => ((v / 255 + .055) / 1.055) ** 2.4);
    return .2126 * r + .7152 * g + .0722 * b + .05;
  };
  const behind = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour == "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  const written = [...document.querySelectorAll("body *")].filter(one => one.firstChild?.nodeType == 3);
  const pairs = new Set(written.map(one => getComputedStyle(one).color + "|" + behind(one)));
  const lights = [...pairs].map(pair => pair.split("|").map(light));
  return Math.min(...lights.map(([a, b]) => Math.max(a / b, b / a)));
}"""
# The page's elements and words, less what the clock or the reader changes.
CONTENT = """() => [...document.querySelectorAll("header *, main *")].map(one => [
  one.localName, one.className, one.id, one.title,
  one.children.length || one.localName == "time" || one.textContent
])"""


def faulty_node():
    """Its paused GPU is NVIDIA's, so that the others are still probed."""
    gpus = list(snapshots.faulty_node().gpus)
    gpus[3] = replace(gpus[3], identity=replace(gpus[3].identity, vendor="nvidia"))
    return snapshots.node(gpus)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, served):
    """Open a snapshot, or a URL. The page may ask for nothing else, and may log nothing."""
    pages, extras = [], []

    def show(what, width=1200, scheme="light", fragment="", scripts=True):
        url = what
        if not isinstance(what, str):
            served.snapshot, url = what, f"http://{served.server.address}"
        is_phone = width < 500
        page = browser.new_page(
            viewport={"width": width, "height": 700},
            color_scheme=scheme,
            is_mobile=is_phone,
            has_touch=is_phone,
            java_script_enabled=scripts,
        )
        page.on("request", lambda request: request.url == f"{url}/" or extras.append(request.url))
        page.on("console", lambda message: "Failed to load" in message.text or extras.append(message.text))
        page.on("pageerror", lambda error: extras.append(error.message))
        page.goto(url + fragment)
        pages.append(page)
        return page

    yield show
    for page in pages:
        page.close()
    assert extras == []


on_each_screen = pytest.mark.parametrize("width", [1200, 390], ids=["desktop", "phone"])


def refresh(page):
    """Have the page fetch itself now, as it does every few seconds."""
    page.evaluate(
        "async () => { while (isPolling) await new Promise(go => setTimeout(go, 20)); await poll() }"
    )


def row(page, address):
    return page.locator(f'[id="{address}"]')


def open_rows(page):
    return page.locator(".gpu[open] h2 code").all_inner_texts()


def colour(locator):
    return locator.evaluate("one => getComputedStyle(one).backgroundColor")


def test_faults_come_first_and_open(show):
    page = show(faulty_node())
    assert page.locator("h2 .badge").all_inner_texts() == ["FAILED", "DEGRADED", "PAUSED", *["OK"] * 5]
    assert page.locator(".gpu[open] h2 code").all_inner_texts() == [
        "0000:55:00.0",
        "0000:25:00.0",
        "0000:15:00.0",
    ]


def test_the_bad_unit_alone_is_marked_and_a_drill_looks_different(show):
    page = show(faulty_node())
    cells = page.locator(".gpu").first.locator(".map i")
    colours = cells.evaluate_all("all => all.map(one => [one.title, getComputedStyle(one).backgroundColor])")
    assert len(colours) == 304
    assert [unit for unit, shade in colours if shade != colours[0][1]] == ["xcc1/se2/cu5"]
    assert colour(page.locator("i[title=sm17]")) not in dict(colours).values()


def test_a_healthy_gpu_opens_on_a_click_and_its_bar_is_to_scale(show):
    gpu = show(snapshots.healthy_node()).locator(".gpu").nth(1)
    assert gpu.locator(".bar span").bounding_box()["width"] == pytest.approx(
        gpu.locator(".bar").bounding_box()["width"] / 4, abs=1
    )
    assert not gpu.locator(".checks").is_visible()
    gpu.locator("summary").click()
    assert gpu.locator(".checks").is_visible()


def test_of_64_partitions_only_the_faulty_one_is_open(show):
    page = show(snapshots.partitioned_node())
    assert page.locator(".partition").count() == 64
    assert page.locator(".partition[open] > summary > b").all_inner_texts() == ["Partition 3"]
    assert page.locator("i.bad").is_visible()


@pytest.mark.parametrize("snapshot", [faulty_node(), snapshots.partitioned_node()])
def test_a_phone_shows_the_fault_at_once_and_never_scrolls_sideways(show, snapshot):
    gpus = [replace(gpu, pods=(Pod("n" * 63, "p" * 253, "c" * 63),)) for gpu in snapshot.gpus]
    page = show(replace(snapshot, gpus=tuple(gpus)), width=320)
    assert page.locator(".finding").first.bounding_box()["y"] < 480
    page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_light_and_dark_differ_and_both_are_readable(show):
    pages = [show(faulty_node(), scheme=scheme) for scheme in ("light", "dark")]
    assert len({colour(page.locator("body")) for page in pages}) == 2
    assert min(page.evaluate(LEAST_CONTRAST) for page in pages) >= 4.5


def test_names_with_markup_stay_text_through_the_daemon(show, tmp_path):
    card = dataclasses.replace(MI300X, files={**MI300X.files, "product_name": NAME})
    tree = AmdTree(tmp_path / "sys", [card])
    with Kubelet() as kubelet:
        kubelet.allocate("team", NAME, "main", "amd.com/gpu", tree.addresses[0])
        with Daemon(tmp_path, f"--path.sysfs={tree.root}", kubelet.flag, "--probe.when=never") as daemon:
            metrics = daemon.wait_for(lambda metrics: metrics.select("hip_gpu_pod_info"))
            page = show(daemon.url)
    model = " ".join(NAME.split())  # as AMD's telemetry tidies it
    assert metrics.by("pod", "hip_gpu_pod_info") == {NAME: 1}
    assert metrics.by("model", "hip_gpu_info") == {model: 1}
    assert page.locator(".holders code").first.text_content() == f"team/{NAME}"
    assert page.locator(".name .quiet").text_content() == f"GPU 0 · {model}"
    refresh(page)
    assert [page.locator(name).count() for name in ("img", "script", "h1")] == [0, 1, 1]


@on_each_screen
def test_the_page_follows_the_daemon_by_itself_and_says_when_it_is_lost(show, tree, stage, width):
    kept, removed = tree.addresses
    with stage.daemon(tree) as daemon:
        daemon.wait_for(lambda now: len(now.select("hip_check_success")) == 2)
        page = show(daemon.url, width)
        assert page.locator("h1").inner_text() == "All 2 GPUs are healthy"
        row(page, kept).locator("summary").click()
        tree.gpus[1].remove()
        page.get_by_role("heading", name="1 of 2 GPUs has failed").wait_for()
        assert open_rows(page) == [removed, kept]
        assert not page.locator("#lost").is_visible()
    page.locator("#lost").wait_for()
    assert page.locator("h1").inner_text() == "The exporter does not answer"
    assert page.title().startswith("No answer")

    with stage.daemon(tree, f"--web.listen-address={daemon.address}"):
        page.locator("#lost").wait_for(state="hidden")
        page.get_by_role("heading", name="1 of 2 GPUs has failed").wait_for()
        assert open_rows(page) == [removed, kept]


@on_each_screen
def test_an_update_keeps_the_readers_place_selection_and_rows(show, served, width):
    page = show(snapshots.healthy_node(), width)
    for address in ("0000:35:00.0", "0000:45:00.0", "0000:65:00.0"):
        row(page, address).locator("summary").click()
    row(page, "0000:45:00.0").evaluate("one => one.scrollIntoView()")
    row(page, "0000:45:00.0").locator("h2 code").select_text()
    place = row(page, "0000:45:00.0").bounding_box()["y"]

    gpus = list(served.snapshot.gpus)
    gpus[7] = snapshots.with_wrong_answer(gpus[7], "xcc1/se2/cu5")
    served.snapshot = snapshots.node(gpus)
    refresh(page)
    assert open_rows(page) == ["0000:75:00.0", "0000:35:00.0", "0000:45:00.0", "0000:65:00.0"]
    assert row(page, "0000:45:00.0").bounding_box()["y"] == pytest.approx(place, abs=1)
    assert page.evaluate("String(getSelection())") == "0000:45:00.0"


def test_an_updated_page_is_the_same_as_a_new_one(show, served):
    page = show(Snapshot())
    for snapshot in (faulty_node(), snapshots.partitioned_node(), snapshots.node([])):
        expected = show(snapshot).evaluate(CONTENT)
        refresh(page)
        assert page.evaluate(CONTENT) == expected


def test_a_row_that_was_closed_stays_so_through_a_reload_until_there_is_news(show, served):
    page = show(faulty_node())
    for address in ("0000:25:00.0", "0000:05:00.0"):
        row(page, address).locator("summary").click()
    chosen = ["0000:55:00.0", "0000:15:00.0", "0000:05:00.0"]
    refresh(page)
    assert open_rows(page) == chosen
    page.reload()
    assert open_rows(page) == chosen

    gpus = list(served.snapshot.gpus)
    gpus[2] = snapshots.with_wrong_answer(gpus[2], "xcc1/se2/cu5")
    served.snapshot = snapshots.node(gpus)
    refresh(page)
    assert "0000:25:00.0" in open_rows(page)


@on_each_screen
@pytest.mark.parametrize("scripts", [True, False], ids=["scripts", "no scripts"])
def test_a_link_or_a_tile_opens_its_gpu(show, width, scripts):
    page = show(snapshots.healthy_node(), width, fragment="/#0000:65:00.0", scripts=scripts)
    assert (
        row(page, "0000:65:00.0").bounding_box()["height"]
        > 300
        > row(page, "0000:25:00.0").bounding_box()["height"]
    )
    assert 0 <= row(page, "0000:65:00.0").bounding_box()["y"] < 400
    page.get_by_role("link", name="25:00.0").click()
    assert row(page, "0000:25:00.0").bounding_box()["height"] > 300
    assert page.get_by_text("reload for news").is_visible() != scripts


def test_a_page_behind_a_password_stays_live_until_the_password_changes(browser, tmp_path):
    file = tmp_path / "web.yml"
    file.write_text(f"basic_auth_users: {{ops: '{password_hash('secret')}'}}")
    with (
        Served(file) as served,
        browser.new_page(http_credentials={"username": "ops", "password": "secret"}) as page,
    ):
        page.goto(f"http://{served.server.address}")
        served.snapshot = snapshots.healthy_node()
        refresh(page)
        assert page.locator("h1").inner_text() == "All 8 GPUs are healthy"
        file.write_text(f"basic_auth_users: {{ops: '{password_hash('another')}'}}")
        eventually(lambda: refresh(page) or page.locator("#lost").is_visible())


def test_a_drill_a_pause_and_an_untested_gpu_are_no_green_ticks(show):
    gpus = list(faulty_node().gpus)
    gpus[4] = replace(gpus[4], probes=(ProbeStatus(skip=Skip("no_runtime", "HIP does not load.")),))
    page = show(snapshots.node(gpus[:6]))
    signs = page.locator(".tile").evaluate_all(
        "all => all.map(one => getComputedStyle(one, '::before').content)"
    )
    assert len(set(signs)) == 6
    assert page.evaluate(LEAST_CONTRAST) >= 4.5
    assert (
        page.locator(".finding p").first.evaluate("one => getComputedStyle(one).fontVariantLigatures")
        == "none"
    )


def changed(snapshot, index, change):
    gpus = list(snapshot.gpus)
    gpus[index] = change(gpus[index])
    return snapshots.node(gpus)


def failing(gpu):
    return snapshots.with_wrong_answer(gpu, "sm17")


def many_gpus(count):
    return snapshots.node([snapshots.healthy_gpu(index, units=snapshots.SMS) for index in range(count)])


@on_each_screen
def test_the_row_being_read_keeps_its_place_focus_and_selection_as_rows_change_rank(show, served, width):
    healthy = many_gpus(40)
    page, gpu = show(changed(healthy, 14, failing), width), healthy.gpus[9]
    mine = row(page, gpu.identity.address)
    mine.locator("summary").click()
    mine.evaluate("one => scrollBy(0, one.getBoundingClientRect().top - 300)")
    mine.get_by_text(gpu.identity.serial).evaluate("one => getSelection().selectAllChildren(one)")
    for served.snapshot in (healthy, changed(healthy, 9, failing), changed(healthy, 30, failing)):
        refresh(page)
        assert mine.bounding_box()["y"] == pytest.approx(300, abs=1)
        assert page.evaluate("[document.activeElement.parentNode.id, String(getSelection())]") == [
            gpu.identity.address,
            gpu.identity.serial,
        ]
    assert open_rows(page)[0] == healthy.gpus[30].identity.address


@on_each_screen
def test_a_partition_stays_open_when_its_card_gets_a_holder(show, served, width):
    held = snapshots.node([snapshots.healthy_gpu(0, partitioned=True)])
    page = show(changed(held, 0, lambda gpu: replace(gpu, reading=replace(gpu.reading, processes=()))), width)
    page.get_by_text("Partition 5").click()
    served.snapshot = held
    refresh(page)
    assert page.locator(".holders").is_visible()
    assert page.locator(".partition[open] > summary > b").all_inner_texts() == ["Partition 5"]


@on_each_screen
def test_tab_reaches_every_command_and_selects_it_for_copying(show, width):
    page, selected = show(snapshots.node([failing(snapshots.healthy_gpu(0))]), width), set()
    commands = {one for one in page.locator("code").all_inner_texts() if one.startswith("hip-exporter ")}
    for _ in range(len(commands) + 5):
        page.keyboard.press("Tab")
        refresh(page)
        selected.add(page.evaluate("String(getSelection())"))
    assert "hip-exporter report 0000:05:00.0" in commands <= selected


@on_each_screen
def test_a_short_link_opens_the_last_of_many_rows_with_its_checks(show, width):
    snapshot = many_gpus(40)
    address = max(gpu.identity.address for gpu in snapshot.gpus)
    last = row(show(snapshot, width, fragment=f"/#{address.removeprefix('0000:')}"), address)
    assert 0 <= last.bounding_box()["y"] < 600
    assert last.locator(".checks").is_visible()
    assert last.get_by_text("drawn only for the first rows").is_visible()


@on_each_screen
def test_the_banner_of_lost_contact_does_not_cover_the_row_that_a_tile_opens(show, width):
    page = show(many_gpus(15), width)
    page.route("**/", lambda route: route.abort())
    refresh(page)
    page.get_by_role("link", name="25:00.0").click()
    banner = page.locator("#lost").bounding_box()
    assert banner["y"] + banner["height"] <= row(page, "0000:25:00.0").bounding_box()["y"] < 200


@on_each_screen
def test_what_a_green_row_would_hide_is_told_at_the_top(show, served, width):
    two, page = many_gpus(2), show(Snapshot(), width)
    mig = (ProbeStatus(skip=Skip("exclusive", "The GPU is divided by MIG, and is not probed.")),)
    for served.snapshot, words in (
        (snapshots.node([replace(gpu, probes=mig) for gpu in two.gpus]), "Nothing is being tested"),
        (
            changed(two, 0, lambda gpu: replace(gpu, paused_until_unix=snapshots.NOW + 600)),
            "others are not probed",
        ),
        (snapshots.node(list(map(failing, two.gpus))), "suspect the software"),
    ):
        refresh(page)
        assert page.locator(".notice").filter(has_text=words).bounding_box()["y"] < 400
        assert page.locator(".tile.ok").count() == 0


def test_the_way_from_a_fault_to_its_proof_can_be_read_on_each_screen(show, tmp_path):
    tree = AmdTree(tmp_path / "sys", [MI300X] * 2)
    sick = tree.addresses[0]
    for gpu in tree.gpus:
        tree.add_process(100 + gpu.number, gpu)

    def assert_shown(*phrases):
        def is_shown(page):
            refresh(page)
            text = page.locator("body").inner_text()  # only what is drawn
            return all(phrase in text for phrase in phrases)

        for width, page in pages.items():
            eventually(lambda page=page: is_shown(page))
            assert page.evaluate("document.documentElement.scrollWidth") == width

    flags = f"--path.sysfs={tree.root}", "--sample.interval=200ms", "--gpus.expected=3"
    with Daemon(tmp_path, *flags, "--health.driver-grace=0") as daemon:
        pages = {width: show(daemon.url, width) for width in (1200, 390)}
        assert_shown("2 never probed", "Not probed: it is in use")
        tree.gpus[0].report_uncorrectable()
        assert_shown("has failed. The node should have 3 GPUs", "jobs can still land", "as root")
        assert daemon.run("clear", sick).returncode == 0
        assert_shown("1 of 2 GPUs awaits proof", f"hip-exporter retest {sick}", "jobs can still land")
