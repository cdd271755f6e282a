"""Runs kernels on every compute unit, and has their answers judged."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from hip_exporter.checks.harness.judge import POISON, judge
from hip_exporter.checks.harness.trial import MASK64, THREADS, Trial, wrong_word
from hip_exporter.checks.harness.units import in_order, layout_of
from hip_exporter.checks.harness.workspace import SCRATCH_BYTES
from hip_exporter.vendors.runtime import CannotTestError

LANES = 64
_MOST_LAUNCHES = 4
_RELAUNCH_BLOCKS_PER_UNIT = 4
_CONFIRMING_LAUNCHES = 8
_ROOM_BYTES = SCRATCH_BYTES // 2  # the rest of the scratch buffer is the checks' own
_IDS_BYTES = 16
_TICKS_BYTES = 8
_POISONED_ID = int.from_bytes(POISON * 8, "little")


class Job(NamedTuple):
    """What every block is asked, and what it must answer. The kernel gets most of this as its `Work`."""

    kernel: str
    inputs: bytes
    expected: Sequence[int]  # a word a thread; a shorter list repeats
    repeats: int = 0
    blocks_per_unit: int = 4
    known_bits: int = MASK64  # in the other bits, the units vote
    threads: int = THREADS
    shared_bytes: int = 0  # dynamic shared memory
    seed: int = 0
    argument: int = 0
    rounds: int = 0  # a length of work on which nothing in `expected` depends
    operations: int = 0  # those that one thread's answer verifies; for each round, if there are rounds
    minority_only: bool = False  # if many units miss the known bits, suspect the kernel
    area_bytes: int = 0  # global memory for each block, at `argument`; `repeats` then shifts blocks' places
    untried: bool = False  # no real card has run the kernel, so a disagreement is inconclusive
    generated: bool = False  # nobody has read its machine code, so only dissent that repeats counts


class RaceError(CannotTestError):
    """A generated kernel does not give the same answers each time, and no unit stands out."""


class _Fault(NamedTuple):
    mask: int = 0
    unit_id: int = 0
    bit: int = 0


class Sweep:
    """The answers to one job, gathered over as many launches as it took to reach every unit."""

    def __init__(self, trial: Trial, job: Job, fault: _Fault | None = None) -> None:
        self.job = job
        self.fault = fault or _Fault()
        self.built = trial.runtime.has_kernel(job.kernel)  # False if the compiler lacked its instructions
        self.answers: dict[bytes, list[str | None]] = defaultdict(list)
        self.unit_ids: dict[str, int] = {}
        self.ticks: dict[str, list[int]] = {}  # how long each unit's blocks took, in the last launch
        self.kernel_seconds = 0.0  # of the last launch
        self._units = trial.workspace.units
        self._safe_blocks = trial.workspace.safe_blocks
        self._layout = layout_of(trial.workspace.properties)
        self._record_bytes = _IDS_BYTES + 8 * job.threads
        # The cpu device deals blocks to its cores in turn, and runs one at a time on each.
        is_cpu = trial.workspace.properties.platform == "cpu"
        self.blocks = self._blocks_for(2 if is_cpu else job.blocks_per_unit)  # of the last launch

    @property
    def input_bytes(self) -> int:
        return _aligned(len(self.job.inputs))

    @property
    def output_bytes(self) -> int:
        return _aligned(self.blocks * (self._record_bytes + _TICKS_BYTES))

    @property
    def missed_units(self) -> bool:
        return self._layout is not None and len(self.unit_ids) < self._units

    @property
    def untried(self) -> bool:
        """Whether no real card has run the kernel, or has given the names by which its units vote."""
        has_vote = self.job.known_bits != MASK64
        return self.job.untried or bool(has_vote and self._layout and self._layout.untried)

    @property
    def dissenters(self) -> set[str | None]:
        """The units that gave any answer but the commonest."""
        return {unit for units in sorted(self.answers.values(), key=len)[:-1] for unit in units}

    def widen(self) -> None:
        """Use more blocks from now on, so that every unit is likelier to get one."""
        self.blocks = max(self.blocks, self._blocks_for(_RELAUNCH_BLOCKS_PER_UNIT))

    def read(self, output: bytes) -> None:
        """Take in what a launch wrote: a record for each block, and then each block's ticks."""
        records_bytes, answer = self.blocks * self._record_bytes, b""
        words = memoryview(output).cast("Q")
        units = self._units_of(words[: records_bytes // 8])
        self.ticks = {}
        offsets = range(_IDS_BYTES, records_bytes, self._record_bytes)
        for offset, unit, ticks in zip(offsets, units, words[records_bytes // 8 :], strict=False):
            # Nearly every block repeats the one before, and comparing in place is far cheaper than hashing.
            if not answer or not output.startswith(answer, offset):
                answer = output[offset : offset + 8 * self.job.threads]
                givers = self.answers[answer]
            givers.append(unit)
            if unit is not None:
                self.ticks.setdefault(unit, []).append(ticks)

    def _blocks_for(self, blocks_per_unit: int) -> int:
        room_bytes = _ROOM_BYTES - self.input_bytes
        areas = (SCRATCH_BYTES - _ROOM_BYTES) // max(self.job.area_bytes, 1)
        # A lone block that was wrong would look like every unit agreeing.
        wanted = max(self._safe_blocks(blocks_per_unit * self._units, self.job.threads), 2)
        return min(wanted, room_bytes // (self._record_bytes + _TICKS_BYTES), areas)

    def _units_of(self, words: memoryview) -> list[str | None]:
        """Name each block's unit. A block that was moved while it worked, or never ran, has none."""
        if not self._layout:
            return [None] * self.blocks
        stride, mask = self._record_bytes // 8, self._layout.mask
        ids = [
            before & mask if not ((before ^ after) & mask) and _POISONED_ID not in (before, after) else None
            for before, after in zip(words[0::stride], words[1::stride], strict=True)
        ]
        names = {unit_id: self._layout.name(unit_id) for unit_id in set(ids) if unit_id is not None}
        self.unit_ids.update((name, unit_id) for unit_id, name in names.items())
        return [None if unit_id is None else names[unit_id] for unit_id in ids]


def run_on_every_unit(trial: Trial, job: Job, variant: str) -> Sweep:
    """Run one job, and record on the trial what was wrong and which units were reached."""
    return run_together(trial, {variant: job})[variant]


def run_together(trial: Trial, jobs: Mapping[str, Job]) -> dict[str, Sweep]:
    """Do as `run_on_every_unit` does for each variant's job, behind one upload and one wait."""
    sweeps = dict(zip(jobs, sweep(trial, list(jobs.values())), strict=True))
    for variant, each in sweeps.items():
        conclude(trial, each, variant)
    return sweeps


def sweep(trial: Trial, jobs: Sequence[Job]) -> list[Sweep]:
    """Gather the answers to these jobs, and judge nothing yet."""
    sweeps = [Sweep(trial, job) for job in jobs]
    _gather(trial, [each for each in sweeps if each.built])
    return sweeps


def conclude(trial: Trial, gathered: Sweep, variant: str) -> None:
    """Judge a sweep, count its work, and make the fault that the request asks for."""
    if not gathered.built:
        return
    job, seen = gathered.job, set(gathered.unit_ids)
    if job.generated and gathered.dissenters != _dissenters_again(trial, gathered):
        raise RaceError(
            "unsupported",
            "Its generated program gave a dissent that the same units did not repeat, so it blames nobody.",
        )
    expected = array("Q", job.expected).tobytes() * (job.threads // len(job.expected))
    if moved := _dissent_that_follows_area(trial, gathered):
        note = f"{variant}, count of wrong units, which change when the blocks change places in memory"
        trial.doubt(wrong_word(0, len(gathered.dissenters), note), filter(None, moved))
    else:
        judge(trial, gathered.answers, expected, job.known_bits, variant, job.minority_only, gathered.untried)
    trial.units_seen = seen if trial.units_seen is None else trial.units_seen & seen
    blocks = sum(map(len, gathered.answers.values()))
    trial.verified_operations += blocks * job.threads * job.operations * max(job.rounds, 1)
    injection = trial.take_injection()
    if injection and trial.clean:
        # The injection reaches every unit only where they have no names, and none can be a minority.
        minority_only = job.minority_only and bool(seen)
        spoiled = _inject(trial, gathered, injection.unit)
        judge(trial, spoiled.answers, expected, job.known_bits, variant, minority_only)


def _dissenters_again(trial: Trial, first: Sweep) -> set[str | None]:
    """Run a job that had dissenters several times more. A race strikes other units, or none."""
    repeats = (sweep(trial, [first.job])[0] for _ in range(_CONFIRMING_LAUNCHES if first.dissenters else 0))
    return {unit for repeat in repeats for unit in repeat.dissenters}


def _dissent_that_follows_area(trial: Trial, first: Sweep) -> set[str | None]:
    """Give the dissenters before and after each block takes its neighbour's area, if they are other units.

    Blocks land on the same units launch after launch, so a bad line of L2 would look like one bad unit.
    """
    if not first.job.area_bytes or not first.dissenters:
        return set()
    (shifted,) = sweep(trial, [first.job._replace(repeats=1)])
    has_moved = shifted.dissenters and shifted.dissenters.isdisjoint(first.dissenters)
    return first.dissenters | shifted.dissenters if has_moved else set()


def _aligned(size_bytes: int) -> int:
    return -(-size_bytes // 256) * 256


def _gather(trial: Trial, sweeps: Sequence[Sweep]) -> None:
    """Launch each job, and launch it again, a few times, while some unit has not been seen."""
    # The longest goes first, so that the host queues the others while the device is busy.
    sweeps = sorted(sweeps, key=lambda each: -each.job.rounds)
    for attempt in range(_MOST_LAUNCHES):
        if attempt:
            sweeps = [each for each in sweeps if each.missed_units]
            for each in sweeps:
                each.widen()
        for batch in _batches(sweeps):
            _launch(trial, batch)


def _batches(sweeps: Sequence[Sweep]) -> Iterator[list[Sweep]]:
    """Group the sweeps so that each group fits in the room that they have."""
    batch: list[Sweep] = []
    for each in sweeps:
        if batch and sum(one.input_bytes + one.output_bytes for one in (*batch, each)) > _ROOM_BYTES:
            yield batch
            batch = []
        batch.append(each)
    if batch:
        yield batch


def _launch(trial: Trial, batch: Sequence[Sweep]) -> None:
    runtime, device = trial.runtime, trial.workspace.scratch
    *inputs_at, first_output = accumulate((each.input_bytes for each in batch), initial=0)
    *outputs_at, end = accumulate((each.output_bytes for each in batch), initial=first_output)
    host = trial.workspace.staging(end)
    host.view[:] = b"".join(each.job.inputs.ljust(each.input_bytes, POISON) for each in batch).ljust(
        end, POISON
    )
    marks = []
    with trial.on_device():
        runtime.copy("host_to_device", device, host.address, end)
        for each, inputs, output in zip(batch, inputs_at, outputs_at, strict=True):
            job, start = each.job, runtime.mark()
            work = (job.repeats, *each.fault, job.rounds, job.seed, job.shared_bytes, job.argument)
            arguments = (each.blocks, job.threads, device + output, device + inputs, *work)
            runtime.launch(job.kernel, *arguments, shared_bytes=job.shared_bytes)
            marks.append((start, runtime.mark()))
        runtime.copy("device_to_host", host.address + first_output, device + first_output, end - first_output)
    for each, output, (start, stop) in zip(batch, outputs_at, marks, strict=True):
        each.kernel_seconds = runtime.elapsed_seconds(start, stop)
        each.read(bytes(host.view[output : output + each.output_bytes]))
        if allowance := trial.workspace.allowance:
            each.kernel_seconds = allowance.held_seconds(each.kernel_seconds, each.ticks)
            allowance.charge(each.kernel_seconds)


def _inject(trial: Trial, clean: Sweep, unit: str | None) -> Sweep:
    """Run the job again with a bit flipped on one unit, or on all where they cannot be told apart."""
    names, job = in_order(clean.unit_ids), clean.job
    if unit is not None and unit not in names:
        known = f"its units run from {names[0]} to {names[-1]}" if names else "its units have no names"
        raise CannotTestError(
            "unsupported", f"cannot inject on {unit!r}, which was not seen on this device: {known}"
        )
    bits = [1 << bit for bit in range(64) if ((job.known_bits or MASK64) >> bit) & 1]
    fault = _Fault(bit=bits[trial.random_below("bit", len(bits))])
    if (layout := layout_of(trial.workspace.properties)) and names:
        unit = unit or names[trial.random_below("unit", len(names))]
        fault = fault._replace(mask=layout.mask, unit_id=clean.unit_ids[unit])
    spoiled = Sweep(trial, job, fault)
    _gather(trial, [spoiled])
    if unit is not None and unit not in spoiled.unit_ids:
        raise CannotTestError("inconclusive", f"no block ran on {unit}, so nothing was injected: try again")
    return spoiled
