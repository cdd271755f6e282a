"""What can be shown of the chart without a control plane."""

import json
import os
import re

import pytest
import yaml

import hip_exporter
from hip_exporter.config.settings import AMD_HEALTH_SOCKET, TAINT_KEY
from rigs import manual, tools
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import Daemon, eventually
from rigs.kubelet import Kubelet
from rigs.prometheus import Prometheus, scraping
from rigs.sandbox import run

pytestmark = pytest.mark.tools

DEPLOY = tools.REPOSITORY / "deploy"
CHART = DEPLOY / "helm/hip-exporter"
WAYS_WITH_A_TOKEN = ("node_condition", "taint", "device_taint")
TAINTING = {"profile": "rocm", "config": {"withdraw": {"taint": True}}}


def helm(*arguments, **options):
    return run([tools.require_program("helm"), *arguments], **options)


def template(values, chart=CHART, check=True):
    required = {"profile": "sampling", "image": {"repository": "registry.example/hip-exporter"}}
    values = json.dumps(required | values)
    return helm("template", "gpus", chart, "--values=-", input=values, check=check)


def rendered(kind, values, chart=CHART):
    return [one for one in yaml.safe_load_all(template(values, chart).stdout) if one["kind"] == kind]


@pytest.mark.parametrize("profile", ["sampling", "rocm", "nvidia"])
def test_lints(profile):
    helm("lint", "--strict", CHART, f"--set=profile={profile},image.repository=registry.example/x")


def test_names_this_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["appVersion"] == hip_exporter.__version__
    for job in ("acceptance-job.yaml", "checked-job.yaml"):
        assert f":{hip_exporter.__version__}-" in (DEPLOY / "kubernetes/examples" / job).read_text()


def test_plain_manifests_are_what_the_chart_renders(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tools.require_path("kubernetes/bin")), prepend=":")
    run([DEPLOY / "kubernetes/render.sh", tmp_path])

    def manifests(folder):
        return {path.name: list(yaml.safe_load_all(path.read_text())) for path in folder.glob("*.yaml")}

    assert len(manifests(tmp_path)) == 3
    assert manifests(DEPLOY / "kubernetes") == manifests(tmp_path), "run deploy/kubernetes/render.sh"


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"image": {}}, "image.repository"),
        ({"profile": "amd"}, "rocm"),
        ({"profile": ""}, "Set profile to rocm or nvidia"),
        *(({"config": {"withdraw": {way: True}}}, "forgotten") for way in WAYS_WITH_A_TOKEN),
        ({**TAINTING, "hostPaths": {"state": "/run/state"}}, "outlasts a reboot"),
        ({**TAINTING, "hostPaths": {"state": "//tmp/state"}}, "outlasts a reboot"),
        ({**TAINTING, "config": {**TAINTING["config"], "path": {"state": "/tmp/a"}}}, "outlasts the Pod"),
        ({"nodeSelecter": {}}, "nodeSelecter"),
        ({"config": {"probes": {}}}, "probes"),
        ({"config": {"web": {"listen_address": ":1"}}}, "web"),
        ({"resources": {"limits": {"amd.com/gpu": 1}}}, "amd.com/gpu"),
        ({"monitor": {"kind": "podmonitor"}}, "PodMonitor"),
        ({"config": {"probe": {"whenn": "steady"}}}, "whenn"),
        ({"config": {"probe": {"when": "stedy"}}}, "steady"),
        ({"config": {"probe": {"interval": "5 minutes"}}}, "interval"),
        ({"config": {"health": {"severity": {"link_dwn": "failed"}}}}, "link_dwn"),
        ({"config": {"withdraw": {"rules": ["wrong"]}}}, "wrong_answer"),
        ({"config": {"withdraw": {"node_condition": "Ready"}}}, "node_condition"),
        ({"config": {"withdraw": {"amd_socket": True}}}, "profile=rocm"),
        ({"profile": "rocm", "config": {"withdraw": {"amd_socket": "a.sock"}}}, "absolute"),
        ({"prometheusRule": {"enabled": True, "disabled": ["HipGpuHang"]}}, "HipGpuHang is no alert"),
    ],
)
def test_refuses_bad_values_by_name(values, named):
    refusal = template(values, check=False)
    assert refusal.returncode != 0
    assert named in refusal.stderr


def test_values_win_over_the_profile_and_keep_its_other_keys():
    values = {"config": {"health": {"disabled_rules": []}, "probe": {"standard_interval": 0}}}
    (config_map,) = rendered("ConfigMap", values)
    assert yaml.safe_load(config_map["data"]["config.yaml"]) == {
        "health": {"disabled_rules": []},
        "probe": {"standard_interval": 0, "when": "never"},
        "web": {"listen_address": ":10942"},
    }


@pytest.mark.parametrize(
    ("attribution", "asks"), [({"kubelet_socket": None}, True), (None, True), ({"kubelet_socket": ""}, False)]
)
def test_a_setting_with_no_value_leaves_the_kubelet_asked(attribution, asks):
    """The example has such lines. With nobody to ask, a GPU that a Pod has been given would be probed."""
    (config_map,) = rendered("ConfigMap", {"profile": "nvidia", "config": {"attribution": attribution}})
    assert bool(yaml.safe_load(config_map["data"]["config.yaml"])["attribution"]["kubelet_socket"]) == asks


def pod_spec(values):
    (daemon_set,) = rendered("DaemonSet", values)
    return daemon_set["spec"]["template"]["spec"]


def test_takes_every_setting_of_the_example_and_the_other_spellings():
    example = yaml.safe_load((tools.REPOSITORY / "config.example.yaml").read_text())
    del example["web"]
    template({"config": example})
    health = {"severity": {"link_down": "failed"}, "stranded_vram_bytes": 1 << 31, "disabled_rules": "hang"}
    template({"config": {"health": health, "log": {"level": "DEBUG"}, "sample": {"interval": "1m 30s"}}})


def is_the_exporters(manifest):
    return not manifest["kind"].endswith("Binding") and not manifest["metadata"]["name"].startswith("standby")


@pytest.mark.parametrize(
    ("withdraw", "kinds", "folder"),
    [
        ({}, set(), None),
        ({"amd_socket": False, "node_condition": "off", "dry_run": True}, set(), None),
        ({"amd_socket": True}, set(), os.path.dirname(AMD_HEALTH_SOCKET)),
        ({"amd_socket": "/run/amd/health.socket"}, set(), "/run/amd"),
        *(
            ({way: True}, {"ServiceAccount", "ClusterRole", "ValidatingAdmissionPolicy"}, None)
            for way in WAYS_WITH_A_TOKEN
        ),
    ],
)
def test_each_way_to_withdraw_brings_its_own_rights_alone(withdraw, kinds, folder):
    manifests = yaml.safe_load_all(template({"profile": "rocm", "config": {"withdraw": withdraw}}).stdout)
    by_kind = {one["kind"]: one for one in manifests if is_the_exporters(one)}
    assert by_kind.keys() == {"ConfigMap", "DaemonSet", *kinds}
    volumes = {one["name"]: one for one in by_kind["DaemonSet"]["spec"]["template"]["spec"]["volumes"]}
    assert volumes.get("amd-socket", {}).get("hostPath", {}).get("path") == folder
    assert ("service-account" in volumes) == bool(kinds)


def test_our_pods_tolerate_our_taint_whatever_the_site_tolerates():
    withdraw = {"taint": True, "amd_socket": True}
    both = rendered("DaemonSet", {"profile": "rocm", "tolerations": [], "config": {"withdraw": withdraw}})
    ours = {"key": TAINT_KEY, "operator": "Exists", "effect": "NoSchedule"}
    assert [one["spec"]["template"]["spec"]["tolerations"] for one in both] == [[ours]] * 2


def test_withdrawal_may_keep_its_state_on_a_volume_of_the_sites():
    config = {**TAINTING["config"], "path": {"state": "/state/gpus"}}
    values = {**TAINTING, "config": config, "extraVolumeMounts": [{"name": "own", "mountPath": "/state"}]}
    for source, status in (({"hostPath": {"path": "/srv"}}, 0), ({"emptyDir": {}}, 1)):
        assert (
            template({**values, "extraVolumes": [{"name": "own", **source}]}, check=False).returncode
            == status
        )


def test_the_pages_values_for_an_older_nvidia_operator_replace_the_label():
    (older,) = (one for one in manual.blocks("kubernetes.md", "yaml") if one.startswith("nodeSelector"))
    files = f"--values={DEPLOY}/helm/values/nvidia-gpu-operator.yaml", "--values=-"
    manifests = helm("template", "gpus", CHART, *files, "--set=image.repository=x", input=older).stdout
    (daemon_set,) = (one for one in yaml.safe_load_all(manifests) if one["kind"] == "DaemonSet")
    selector = daemon_set["spec"]["template"]["spec"]["nodeSelector"]
    assert selector == {"nvidia.com/gpu.deploy.device-plugin": "true"}


def test_extras_reach_the_pod():
    extras = {
        "extraEnv": [{"name": "ROCM_PATH", "value": "/rocm"}],
        "extraVolumeMounts": [{"name": "rocm", "mountPath": "/rocm"}],
        "extraVolumes": [{"name": "rocm", "emptyDir": {}}],
        "extraInitContainers": [{"name": "fetch", "image": "registry.example/fetch"}],
        "extraContainers": [{"name": "proxy", "image": "registry.example/proxy"}],
    }
    pod = pod_spec(extras)
    own = pod["containers"][0]
    lists = own["env"], own["volumeMounts"], pod["volumes"], pod["initContainers"], pod["containers"]
    assert [one[-1:] for one in lists] == list(extras.values())


def test_one_alert_can_be_left_out_and_the_runbook_has_this_sites_address():
    def alerts(**options):
        (rule,) = rendered("PrometheusRule", {"prometheusRule": {"enabled": True, **options}})
        return [one for group in rule["spec"]["groups"] for one in group["rules"] if "alert" in one]

    names = [one["alert"] for one in alerts()]
    chosen = alerts(disabled=["HipGpuEccDisabled"], runbookUrl="https://wiki.example/gpus")
    names.remove("HipGpuEccDisabled")
    assert [one["alert"] for one in chosen] == names
    for alert in chosen:
        anchor = alert["alert"].lower()
        assert alert["annotations"]["runbook_url"] == f"https://wiki.example/gpus#{anchor}"


def test_a_packaged_chart_holds_the_alerts_and_dashboards(tmp_path):
    helm("package", CHART, "--destination", tmp_path)
    (package,) = tmp_path.glob("*.tgz")
    values = {"prometheusRule": {"enabled": True}, "dashboards": {"enabled": True}}

    (rule,) = rendered("PrometheusRule", values, package)
    assert rule["spec"] == yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())

    vendors = ["amd", "amd-prefixed", "dcgm"]
    rules = rendered("PrometheusRule", {"prometheusRule": {"enabled": True, "vendorNames": vendors}}, package)
    assert [one["spec"] for one in sorted(rules, key=lambda one: one["metadata"]["name"])[1:]] == [
        yaml.safe_load((DEPLOY / f"prometheus/compat-{vendor}.yml").read_text()) for vendor in vendors
    ]

    dashboards = {
        name: json.loads(text)
        for config_map in rendered("ConfigMap", values, package)
        if "grafana_dashboard" in config_map["metadata"]["labels"]
        for name, text in config_map["data"].items()
    }
    assert dashboards == {
        f"hip-exporter-{name}.json": json.loads((DEPLOY / f"grafana/dashboards/{name}.json").read_text())
        for name in ("fleet", "node", "job", "week")
    }


@pytest.mark.parametrize(
    ("kind", "key"), [("PodMonitor", "podMetricsEndpoints"), ("ServiceMonitor", "endpoints")]
)
def test_a_monitor_selects_the_pods_and_keeps_its_relabelings_beside_the_users(kind, key):
    extra = {"action": "replace", "targetLabel": "rack", "replacement": "7"}
    values = {"monitor": {"kind": kind, "endpoint": {"scheme": "https", "relabelings": [extra]}}}
    (monitor,) = rendered(kind, values)
    (daemon_set,) = rendered("DaemonSet", values)
    labels = daemon_set["spec"]["template"]["metadata"]["labels"]
    assert monitor["spec"]["selector"]["matchLabels"] == labels
    assert [(one["metadata"]["labels"], one["spec"]["selector"]) for one in rendered("Service", values)] == (
        [(labels, labels)] if kind == "ServiceMonitor" else []
    )
    (endpoint,) = monitor["spec"][key]
    assert (endpoint["scheme"], endpoint["interval"], endpoint["honorLabels"]) == ("https", "30s", True)
    assert [one.get("targetLabel") for one in endpoint["relabelings"]] == ["job", "instance", None, "rack"]


def test_a_monitor_labels_series_by_node_and_keeps_the_tenants_pod(tmp_path):
    (monitor,) = rendered("PodMonitor", {"monitor": {"kind": "PodMonitor"}})
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    relabelings = [
        {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in step.items()}
        for step in endpoint["relabelings"]
    ]
    # What the Prometheus Operator has set by the time that these apply.
    target = dict.fromkeys(("job", "namespace", "pod", "container", "endpoint"), "the-exporters")
    target["__meta_kubernetes_pod_node_name"] = "node-7"

    tree = AmdTree(tmp_path / "sys", [MI300X])
    with Kubelet() as kubelet:
        kubelet.allocate("research", "trainer", "main", "amd.com/gpu", tree.addresses[0])
        with Daemon(tmp_path, f"--path.sysfs={tree.root}", "--probe.when=never", kubelet.flag) as daemon:
            config = scraping(
                daemon.address, honor_labels=endpoint["honorLabels"], relabel_configs=relabelings
            )
            config["scrape_configs"][0]["static_configs"][0]["labels"] = target
            with Prometheus(tmp_path / "prometheus", config) as prometheus:
                ((held, _),) = eventually(lambda: prometheus.query("hip_gpu_pod_info * 1"), 90)
                ((plain, _),) = prometheus.query("hip_gpu_up * 1")
    assert plain == {"job": "hip-exporter", "instance": "node-7", "gpu": tree.addresses[0]}
    assert (held["namespace"], held["pod"], held["container"]) == ("research", "trainer", "main")
