"""What each NVML answer becomes, through the real nvidia-ml-py."""

import pytest

from hip_exporter.model.device import Identity, Partition
from hip_exporter.model.sample import Links, PartitionReading, Pcie, Problem, Process, Reliability
from rigs import fake_nvml
from rigs.fake_nvml import MIB, NO_PERMISSION, NOT_AVAILABLE, UNKNOWN_ERROR
from rigs.nvml_sampling import Watched

GIB = 1 << 30


def test_identity(gpu, watched):
    assert watched.sample().identity == Identity(
        address="0000:c1:00.0",
        vendor="nvidia",
        index=0,
        uuid=gpu.uuid,
        serial="1650000000000",
        model="NVIDIA H100 80GB HBM3",
        architecture="sm_90",
        driver_version="580.178.04",
        vbios_version="96.00.99.00.0D",
        part_number="692-2G520-0202-000",
        device_minor=1,
        partitions=(Partition(uuid=gpu.uuid, visible_as=gpu.uuid),),
    )


def test_a_virtual_gpu_has_no_made_up_serial(gpu, watched):
    gpu.set(VirtualizationMode=2, Serial=0, BoardPartNumber="N/A")
    identity = watched.sample().identity
    assert (identity.virtual_function, identity.serial, identity.part_number) == (True, None, None)


def test_sensors_are_in_base_units(gpu, watched):
    gpu.set(UtilizationRates="97 41", EncoderUtilization="5 1", DecoderUtilization="30 1", PowerUsage=255_000)
    gpu.set(FanSpeed=104, FanSpeedRPM=2900)
    gpu.set_fields({74: 1_500_000_000, 75: 250_000_000})
    now = watched.read()
    assert (now.busy_ratio, now.memory_busy_ratio, now.video_busy_ratio) == (0.97, 0.41, 0.3)
    assert (now.power_watts, now.power_cap_watts, now.energy_joules) == (255, 700, 2068.619)
    assert (now.fan_ratio, now.fan_rpm) == (1, 2900)
    assert now.temperatures_celsius == {"core": 26, "memory": 36}
    assert now.critical_temperatures_celsius == {"core": 89, "memory": 95}
    assert now.clocks_hertz == {"core": 345e6, "memory": 2619e6}
    assert now.max_clocks_hertz == {"core": 1980e6, "memory": 2619e6}
    assert now.throttled_seconds == {"power": 1.5, "thermal": 0.25, "external": 0}
    assert now.video_engine_busy_ratios == {"encoder": 0.05, "decoder": 0.3}


@pytest.mark.parametrize(
    ("bits", "causes"),
    [
        (0x1, []),
        (0x2, []),
        (0x4, ["power"]),
        (0x20, ["thermal"]),
        (0x8, ["hardware"]),
        (0x48, ["thermal", "hardware"]),
        (0x88, ["external", "hardware"]),
    ],
)
def test_throttling_by_cause(gpu, watched, bits, causes):
    gpu.set(CurrentClocksThrottleReasons=bits)
    now = watched.read()
    assert now.throttled == {one: one in causes for one in ("power", "thermal", "external", "hardware")}
    assert now.clocks_pinned == (bits == 0x2)


def test_sentinels_are_absent(gpu, watched):
    gpu.set(PowerUsage=NOT_AVAILABLE, UtilizationRates=f"{NOT_AVAILABLE} 65535", CurrPcieLinkWidth=0)
    gpu.set(TotalEnergyConsumption=2**64 - 1, TemperatureThreshold_1=0)
    gpu.set_fields({82: 0})
    now = watched.read()
    assert {now.power_watts, now.busy_ratio, now.memory_busy_ratio, now.energy_joules, now.pcie.lanes} == {
        None
    }
    assert (now.temperatures_celsius, now.critical_temperatures_celsius) == ({"core": 26}, {})


def test_a_failed_call_loses_its_field_alone_and_keeps_no_old_value(gpu, watched):
    watched.read()
    gpu.set(PowerUsage=UNKNOWN_ERROR)
    gpu.set_fields({82: UNKNOWN_ERROR})
    sample = watched.sample()
    assert (sample.reading.power_watts, sample.reading.temperatures_celsius) == (None, {"core": 26})
    assert set(sample.problems) == {
        Problem("field", "nvmlDeviceGetPowerUsage failed: Unknown Error"),
        Problem("field", "NVML field 82 failed: Unknown Error"),
    }
    gpu.set(PowerUsage=1000)
    assert watched.sample().reading.power_watts == 1


@pytest.mark.parametrize("error", [UNKNOWN_ERROR, NO_PERMISSION, fake_nvml.NOT_SUPPORTED])
def test_no_one_call_can_fail_the_sample(gpu, error):
    gpu.set_nvlinks(1, 1)
    gpu.set_processes({40: GIB})
    Watched(gpu).read()
    for call in set(gpu.take_calls()):
        answer = gpu.folder / call
        before = answer.read_text() if answer.exists() else None
        gpu.set(**{call: error})
        assert Watched(gpu).sample().reading.clocks_hertz, call
        gpu.set(**{call: before})


def test_an_ordinary_sample_makes_no_call_twice(gpu, watched):
    watched.sample()
    gpu.take_calls()
    watched.sample()
    calls = [call for call in gpu.take_calls() if call != "FieldValues"]  # each field has an entry too
    assert "UtilizationRates" in calls
    assert sorted(calls) == sorted(set(calls))


def test_an_ordinary_sample_skips_constants_costly_calls_and_what_is_unsupported(gpu, watched):
    rare = {"UUID", "MaxClockInfo_1", "FanSpeed", "Field_29_0", "Field_94_0"}
    watched.read()
    assert rare <= set(gpu.take_calls())
    gpu.set(TotalEnergyConsumption=3_000_000, FanSpeed=50)
    gpu.set_fields({94: 5})
    watched.read()
    assert not rare & set(gpu.take_calls())
    assert watched.read(15).energy_joules == 3000
    assert watched.read(15).pcie.replays == 5
    assert watched.read(600).fan_ratio == 0.5


def test_a_value_that_is_refused_once_is_back_in_the_next_sample(gpu, watched):
    watched.read()
    gpu.set(MemoryErrorCounter_1_0_2=None)
    gpu.set_fields({230: None})
    refused = watched.read().reliability
    assert (refused.uncorrected.get("dram"), refused.recovery_action) == (None, None)
    gpu.set(MemoryErrorCounter_1_0_2=1)
    gpu.set_fields({230: 1})
    now = watched.read().reliability
    assert (now.uncorrected["dram"], now.recovery_action) == (1, "reset")


def test_ecc_and_remapped_rows(gpu, watched):
    gpu.set(MemoryErrorCounter_0_0_2=11, MemoryErrorCounter_0_0_7=12, MemoryErrorCounter_1_0_2=13)
    gpu.set(MemoryErrorCounter_0_0_1=12, MemoryErrorCounter_1_1_2=999)  # a part of SRAM, and a lifetime count
    gpu.set_fields({142: 2, 143: 3, 144: 1, 230: 1})
    assert watched.read().reliability == Reliability(
        ecc_enabled=True,
        corrected={"dram": 11, "sram": 12},
        lifetime_errors={"uncorrected": 999},
        uncorrected={"dram": 13, "sram": 0},
        remapped_rows={"corrected": 2, "uncorrected": 3},
        repair_pending=True,
        repair_failed=False,
        recovery_action="reset",
        ecc_expected=True,
    )


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ({}, True),
        ({"DefaultEccMode": None}, True),
        ({"Name": "NVIDIA RTX PRO 6000 Blackwell Server Edition"}, True),
        ({"DefaultEccMode": 0}, False),
        ({"Name": "NVIDIA RTX A6000", "DefaultEccMode": None}, False),
        ({"VirtualizationMode": 2}, False),
    ],
)
def test_ecc_is_expected_only_of_a_data_centre_card(gpu, watched, answers, expected):
    gpu.set(**answers)
    gpu.set_fields({1: 0})
    state = watched.read().reliability
    assert (state.ecc_enabled, state.ecc_expected) == (False, expected)


def test_an_older_card_retires_pages_and_counts_its_caches_apart(gpu, watched):
    gpu.set(MemoryErrorCounter_0_0_7=None, MemoryErrorCounter_0_0_1=4, RepairStatus=None)
    gpu.set_fields(dict.fromkeys((142, 143, 144, 145, 230)) | {29: 2, 30: 1, 31: 1, 92: 0, 93: 1})
    state = watched.read().reliability
    assert (state.corrected, state.bad_pages) == ({"dram": 0, "l2_cache": 4}, {"retired": 3})
    assert (state.repair_pending, state.repair_failed, state.recovery_action) == (True, None, "none")


def test_a_spare_channel_that_waits_is_a_pending_repair(gpu, watched):
    gpu.set(RepairStatus="1 0")
    assert watched.read().reliability.repair_pending


def test_calls_that_fail_for_want_of_a_reset_ask_for_one(gpu, watched):
    watched.read()
    gpu.set(every=fake_nvml.RESET_REQUIRED)
    assert watched.sample().reading.reliability.recovery_action == "reset"


def test_a_driver_with_no_recovery_action_asks_for_none_once_its_calls_work(gpu, watched):
    gpu.set_fields({230: None})
    gpu.set(PowerUsage=fake_nvml.RESET_REQUIRED)
    assert watched.sample().reading.reliability.recovery_action == "reset"
    gpu.set(PowerUsage=70_000)
    assert [one.read().reliability.recovery_action for one in (watched, Watched(gpu))] == ["none", "none"]


def test_a_recovery_action_that_fails_to_read_is_unknown(gpu, watched):
    gpu.set_fields({230: "!999"})
    sample = watched.sample()
    assert (sample.reading.reliability.recovery_action, len(sample.problems)) == (None, 1)


def test_pcie(gpu, watched):
    gpu.set(CurrPcieLinkGeneration=1)
    gpu.set_fields({173: 7, 179: 2})
    assert watched.read().pcie == Pcie(16, 16, 2.5e9, 32e9, 1, {"correctable": 7, "nonfatal": 2, "fatal": 0})


@pytest.mark.parametrize(("lanes", "slot", "widest"), [(8, 8, 8), (8, 16, 16), (16, 32, 16), (16, 1, 16)])
def test_the_widest_link_is_what_card_and_slot_can_both_do(gpu, lanes, slot, widest):
    gpu.set(CurrPcieLinkWidth=lanes)
    (gpu.device / "../max_link_width").write_text(f"{slot}\n")
    assert Watched(gpu).read().pcie.max_lanes == widest


@pytest.mark.parametrize(("own", "widest"), [("8", 8), ("16", 16), ("0", 16), ("4", None)])
def test_a_card_that_is_built_with_fewer_lanes_than_nvml_says_is_not_narrow(gpu, own, widest):
    gpu.set(CurrPcieLinkWidth=8)
    (gpu.device / "max_link_width").write_text(f"{own}\n")
    assert Watched(gpu).read().pcie.max_lanes == widest


@pytest.mark.parametrize(("lanes", "widest"), [(8, None), (16, 16)])
@pytest.mark.parametrize("port", [{"max_link_width": ""}, {"vendor": "0x1b36"}, {"max_link_width": "1"}])
def test_a_slot_that_is_hidden_or_emulated_makes_no_link_narrow(gpu, port, lanes, widest):
    gpu.set(CurrPcieLinkWidth=lanes)
    for name, text in port.items():
        (gpu.device / ".." / name).write_text(text)
    assert Watched(gpu).read().pcie.max_lanes == widest


@pytest.mark.parametrize(
    ("answers", "limits"),
    [({"C2cModeInfoV": 1}, (None, None)), ({"VirtualizationMode": 2}, (None, None)), ({}, (16, 32e9))],
)
def test_a_gpu_that_does_not_depend_on_its_own_link_is_never_narrow_or_slow(gpu, watched, answers, limits):
    gpu.set(CurrPcieLinkWidth=1, CurrPcieLinkGeneration=1, **answers)
    link = watched.read().pcie
    assert (link.max_lanes, link.max_transfers_per_second) == limits


def test_each_xid_is_counted_once(gpu, watched):
    assert set(watched.read().new_xids.values()) == {0}
    for code in (43, 43, 140):
        gpu.raise_xid(code)
    assert {code: count for code, count in watched.read().new_xids.items() if count} == {43: 2, 140: 1}
    assert not any(watched.read().new_xids.values())


def test_xids_are_unknown_where_the_driver_gives_no_events(gpu, watched):
    gpu.set(xids=None)
    assert watched.read().new_xids is None


def test_memory_and_its_owners(gpu, watched):
    gpu.set_processes({10: 4 * GIB, 11: GIB}, graphics={11: GIB, 12: 64 * MIB}, unlisted_bytes=46 * GIB)
    now = watched.read()
    assert set(now.processes) == {
        Process(10, None, 4 * GIB),
        Process(11, None, GIB),
        Process(12, None, 64 * MIB, False),
    }
    assert (now.memory_size_bytes, now.memory_used_bytes) == (fake_nvml.SIZE_BYTES, 51 * GIB + 64 * MIB)
    assert now.memory_free_bytes == now.memory_size_bytes - now.memory_used_bytes - fake_nvml.RESERVED_BYTES
    assert (now.memory_unowned_bytes, now.memory_reserved_bytes) == (46 * GIB, fake_nvml.RESERVED_BYTES)


@pytest.mark.parametrize(
    ("answers", "processes"),
    [
        ({"C2cModeInfoV": 1}, ()),
        ({"NumaNodeId": 0}, ()),
        ({"VirtualizationMode": 2}, ()),
        ({"VirtualizationMode": 3}, None),
    ],
)
def test_memory_that_linux_or_a_hypervisor_may_own_is_not_unowned(gpu, watched, answers, processes):
    gpu.set(**answers)
    gpu.set_processes(unlisted_bytes=30 * GIB)
    now = watched.read()
    assert (now.memory_unowned_bytes, now.processes) == (None, processes)


@pytest.mark.parametrize(
    ("size", "draws", "is_tenant"), [(25 * MIB, True, False), (20 * GIB, True, True), (25 * MIB, False, True)]
)
def test_a_small_process_that_also_draws_is_a_compositor(gpu, watched, size, draws, is_tenant):
    gpu.set_processes({10: size}, graphics={10: size} if draws else {})
    assert watched.read().processes == (Process(10, None, size, is_tenant),)


@pytest.mark.parametrize(
    ("version", "garbles"),
    [("530.41.03", False), ("535.43.02", True), ("535.86.10", True), ("535.98", True), ("535.104.05", False)],
)
def test_a_driver_that_garbles_its_list_has_unknown_processes_and_says_why(nvml, gpu, version, garbles):
    nvml.set(DriverVersion=version)
    watched = Watched(gpu, driver_version=version)
    assert watched.read().processes == ()
    gpu.set_processes({10: GIB, 11: GIB})
    sample = watched.sample()
    assert sample.reading.processes == (None if garbles else (Process(10, None, GIB), Process(11, None, GIB)))
    assert sample.reading.memory_unowned_bytes == (None if garbles else 0)
    assert ["535.104" in problem.message for problem in sample.problems] == [True] * garbles


def test_unowned_memory_is_unknown_when_a_process_hides_its_size(gpu, watched):
    gpu.set(ComputeRunningProcesses=f"10 {2**64 - 1}")
    now = watched.read()
    assert (now.processes, now.memory_unowned_bytes) == ((Process(10),), None)


@pytest.mark.parametrize(
    ("listed", "unlisted_bytes", "processes"),
    [
        ({}, 4 * MIB, ()),
        ({}, 280 * MIB, None),
        ({9: GIB}, 9 * MIB, (Process(9, None, GIB),)),
        ({9: GIB}, GIB, None),
    ],
)
def test_in_a_container_vram_gives_hidden_tenants_away(gpu, listed, unlisted_bytes, processes):
    gpu.set_processes(listed, unlisted_bytes=unlisted_bytes)
    now = Watched(gpu, on_host=False).read()
    assert (now.processes, now.memory_unowned_bytes) == (processes, None)


def test_modes_that_shut_a_probe_out(gpu, watched):
    assert watched.read().exclusive is None
    gpu.set(ComputeMode=3)
    assert watched.read().exclusive == "exclusive_mode"
    gpu.set_processes({20: 30 * MIB}, mps={21: GIB})
    assert watched.read().exclusive == "mps"


def test_mig_instances_come_and_go(gpu, watched):
    gpu.set_nvlinks(1, 1)
    watched.read()
    gpu.set_nvlinks(0, 0)
    big, small = gpu.set_mig("3g.40gb", "1g.10gb")
    small.set_processes({30: GIB})
    sample = watched.sample()
    assert sample.identity.partitions == (
        Partition(0, big.uuid, "3g.40gb", 48, big.uuid, gpu_instance=7),
        Partition(1, small.uuid, "1g.10gb", 16, small.uuid, gpu_instance=8),
    )
    now = sample.reading
    assert now.partitions == (PartitionReading(0, 40 * GIB, 0), PartitionReading(1, 10 * GIB, GIB))
    assert (now.exclusive, now.processes, now.busy_ratio) == ("mig", (Process(30, 1, GIB),), None)
    assert (now.links, now.memory_unowned_bytes, sample.problems) == (Links(), None, ())
    gpu.set(MigMode=UNKNOWN_ERROR)
    assert watched.sample().reading.exclusive == "mig"
    gpu.set_mig()
    sample = watched.sample()
    assert (len(sample.identity.partitions), sample.reading.exclusive, sample.reading.busy_ratio) == (
        1,
        None,
        0,
    )


def test_mig_is_noticed_before_a_probe_even_if_it_leaves_the_load(gpu, watched):
    watched.read()
    gpu.set(MigMode="1 1")
    assert watched.read(addresses=(gpu.address,)).exclusive == "mig"


def test_mig_without_privilege_is_explained_and_is_no_error(gpu, watched):
    (instance,) = gpu.set_mig("1g.10gb")
    gpu.set(MemoryInfo_v2=NO_PERMISSION)
    instance.set(ComputeRunningProcesses=NO_PERMISSION)
    sample = watched.sample()
    assert (sample.reading.memory_used_bytes, sample.reading.processes) == (None, None)
    assert {(one.source, "/dev/nvidia-caps" in one.message) for one in sample.problems} == {(None, True)}


@pytest.mark.parametrize(("error", "lost"), [(fake_nvml.LOST, True), (UNKNOWN_ERROR, False)])
def test_a_dead_gpu_gives_no_reading_keeps_its_identity_and_can_return(gpu, watched, error, lost):
    watched.sample()
    before = watched.sample()
    gpu.set(every=error)
    for _ in range(2):
        sample = watched.sample()
        assert (sample.reading, sample.lost, sample.identity) == (None, lost, before.identity)
        assert [problem.source for problem in sample.problems] == ["driver"]
    gpu.set(every=None)
    assert watched.sample() == before


def test_a_suspended_gpu_is_asked_nothing(gpu, watched):
    identity = watched.sample().identity
    gpu.suspend()
    gpu.take_calls()
    sample = watched.sample()
    assert (sample.reading.suspended, sample.identity, gpu.take_calls()) == (True, identity, [])
