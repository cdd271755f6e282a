"""Plants defects inside instructions, and counts those that each level names.

It needs an idle NVIDIA GPU, and ptxas. The figures describe a fault model, and not real cards.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from itertools import accumulate

from msgspec.structs import replace
from planting import builds, defects, ptx
from probe_rows.common import first_gpu, loaded_runtime
from tabulate import tabulate

from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.checks.suite import run_check

LEVELS = ("quick", "standard", "deep")
GROUPS = {
    "All on random operands": (defects.ALWAYS, *defects.BANDS, *defects.RATES),
    "All on special operands": defects.VALUES,
}
NO_SITE = "no such instruction"


class Bench:
    """One context, in which defective kernels take the place of sound ones."""

    def __init__(self, request, levels):
        self.request = request
        self.levels = levels
        self.runtime = loaded_runtime(request)
        self.workspace = Workspace(self.runtime)
        self.sound_kernels = {}

    def run(self, check, level, seed):
        return run_check(self.workspace, replace(self.request, level=level, seed=seed), check, lambda _: None)

    def learn_sound_kernels(self, checks):
        """Run each check with no defect. The standard level launches every kernel that any level does."""
        for check in checks:
            result = self.run(check, "standard", 0)
            assert result.status == "pass", result
        self.sound_kernels = dict(self.runtime._kernels)

    def load(self, cubin):
        self.runtime.load(cubin)
        absent = {
            name: kernel for name, kernel in self.sound_kernels.items() if not self.runtime.has_kernel(name)
        }
        self.runtime._kernels.update(absent)

    def lowest_level(self, kind, cubin, trigger, chance):
        """Give the first level that names the defect's SM and no other, or what went wrong.

        A higher level begins with the work of the lower ones, so it would name the defect too.
        """
        sm, seed = chance.randrange(self.workspace.units), chance.getrandbits(32)
        self.load(ptx.aim(cubin, trigger, sm, chance.getrandbits(8)))
        for level in self.levels:
            result = self.run(kind.check, level, seed)
            if result.status != "pass":
                is_named = result.status == "wrong_answer" and result.bad_units == (f"sm{sm}",)
                return level if is_named else f"{result.status} {','.join(result.bad_units)}".strip()
        return "missed"

    def outcomes(self, kind, cubin, chance):
        triggers = defects.triggers_of(kind, chance)
        if not cubin:
            return dict.fromkeys(triggers, NO_SITE)
        # With a trigger that never holds it must pass, or the rewriting alone would be what is found.
        self.load(ptx.aim(cubin, triggers[defects.ALWAYS]._replace(limit=0), 0, 0))
        control = self.run(kind.check, "quick", 0)
        assert control.status == "pass", (kind.name, control)
        return {name: self.lowest_level(kind, cubin, trigger, chance) for name, trigger in triggers.items()}


def measure(request, kinds, seed, levels):
    """Give each kind's outcome for each trigger. The builds go on in other processes while the GPU works."""
    checks = list(dict.fromkeys(kind.check for kind in kinds))
    with builds.builders() as pool:
        bench = Bench(request, levels)
        properties = bench.runtime.properties
        target = (properties.architecture, int(properties.runtime_version.split(".")[0]))
        texts = {check: pool.submit(builds.check_ptx, check, *target) for check in checks}
        cubins = [pool.submit(builds.defective_cubin, kind, texts[kind.check].result()) for kind in kinds]
        bench.learn_sound_kernels(checks)
        outcomes = {}
        for kind, cubin in zip(kinds, cubins, strict=True):
            began, chance = time.monotonic(), random.Random(f"{seed} {kind.name}")
            outcomes[kind.name] = found = bench.outcomes(kind, cubin.result(), chance)
            cells = ", ".join(f"{trigger}: {outcome}" for trigger, outcome in found.items())
            print(f"{kind.name} ({time.monotonic() - began:.1f} s). {cells}", flush=True)
    return outcomes


def summary(outcomes, levels):
    def row(title, triggers):
        counts = Counter(found[each] for found in outcomes.values() for each in triggers if each in found)
        return title, counts.total(), *accumulate(counts[level] for level in levels)

    rows = []
    for title, triggers in GROUPS.items():
        rows += [*(row(each, [each]) for each in triggers), row(title, triggers)]
    return tabulate(rows, ("Trigger", "Planted", *(f"Named by {level}" for level in levels)), "github")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    checks = list(dict.fromkeys(kind.check for kind in defects.KINDS))
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of {', '.join(checks)}; all by default")
    parser.add_argument("--seed", type=int, default=1, help="it picks the SMs, lanes, hashes and operands")
    parser.add_argument("--level", choices=LEVELS, default="deep", help="the highest level to try")
    parser.add_argument("--cache", help="a folder of compiled kernels to share with other benchmarks")
    options = parser.parse_args()
    if unknown := set(options.checks) - set(checks):
        parser.error(f"no such check: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as cache:
        found = first_gpu(options.cache or cache)
        if not found or found[0].vendor != "nvidia":
            print("There is no NVIDIA GPU, so the sensitivity is not measured.")
            return
        request, description = found
        print(description, flush=True)
        kinds = [kind for kind in defects.KINDS if kind.check in (options.checks or checks)]
        levels = LEVELS[: LEVELS.index(options.level) + 1]
        print(summary(measure(request, kinds, options.seed, levels), levels))


if __name__ == "__main__":
    main()
