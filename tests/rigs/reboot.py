"""A machine with AMD GPUs that a test can reboot."""

from rigs.procfs import FakeProcfs


class Host:
    """Give the daemon `flag`, and stop it for `reboot`, which starts the error counts afresh."""

    def __init__(self, folder, tree):
        self._tree, procfs = tree, FakeProcfs(folder / "proc").root
        self.flag, self._boot_id = f"--path.procfs={procfs}", procfs / "sys/kernel/random/boot_id"
        self._boot_id.parent.mkdir(parents=True, exist_ok=True)
        self._boot_id.write_text("first\n")

    def reboot(self):
        self._boot_id.write_text("second\n")
        for gpu in self._tree.gpus:
            gpu.report_uncorrectable(0)
