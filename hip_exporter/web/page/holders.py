"""Draws who holds a GPU. Processes are only counted, since their names and users never go over HTTP."""

from hip_exporter.model.sample import Process
from hip_exporter.model.snapshot import GpuStatus
from hip_exporter.web.page.markup import Html, counted, dotted, part_name, sentence, size, tag


def count_processes(gpu: GpuStatus) -> int:
    """Count the compute processes, each once however many partitions it uses."""
    return len({process.pid for process in _uses(gpu)})


def holders(gpu: GpuStatus) -> Html | None:
    """List a GPU's pods, jobs and processes."""
    items = [
        _holder(
            "Pod",
            f"{pod.namespace}/{pod.name}",
            pod.container,
            _part(gpu, pod.partition),
            pod.memory_bytes,
            pod.busy_ratio,
        )
        for pod in gpu.pods
    ]
    items += [
        _holder("Slurm job", job.id, None, _part(gpu, job.partition), job.memory_bytes, job.busy_ratio)
        for job in gpu.jobs
    ]
    total = None
    if count := count_processes(gpu):
        sizes = [process.memory_bytes for process in _uses(gpu)]
        memory = None if None in sizes else size(sum(filter(None, sizes)))
        hint = sentence(f"`hip-exporter status` names {'it' if count == 1 else 'them'}")
        processes = dotted(counted(count, "process"), tag("span.quiet", dotted(memory, hint)))
        if items:  # they are those holders' own, as a rule, and no further holder
            total = tag("p.quiet", "On the GPU in all: ", processes)
        else:
            items.append(tag("li", processes))
    return tag("section.holders", tag("h3", "Held by"), tag("ul", items), total) if items else None


def _part(gpu: GpuStatus, index: int | None) -> str | None:
    return None if index is None else part_name(gpu.identity, index)


def _uses(gpu: GpuStatus) -> list[Process]:
    return [process for process in (gpu.reading and gpu.reading.processes) or () if process.compute]


def _holder(
    kind: str, name: str, container: str | None, part: str | None, memory: int | None, busy: float | None
) -> Html:
    details = dotted(
        container,
        part,
        size(memory) if memory else None,
        None if busy is None else f"{busy:.0%} busy",
    )
    return tag("li", f"{kind} ", tag("code", name), " ", tag("span.quiet", details))
