"""The metrics that join a GPU to the pods and Slurm jobs that hold it."""

from hip_exporter.metrics.catalogue.family import Family
from hip_exporter.model.snapshot import GpuStatus

# A busy ratio is a reading, so it goes when the GPU's readings expire.
HOLDERS: tuple[Family[GpuStatus], ...] = (
    Family(
        "hip_gpu_pod_info",
        "Each container that is allocated the GPU, or computes on it.",
        lambda gpu: {(pod.partition, pod.namespace, pod.name, pod.container): 1 for pod in gpu.pods},
        ("gpu_partition", "namespace", "pod", "container"),
    ),
    Family(
        "hip_gpu_pod_memory_used_bytes",
        "VRAM that a container holds, where that can be known.",
        lambda gpu: {
            (pod.partition, pod.namespace, pod.name, pod.container): pod.memory_bytes for pod in gpu.pods
        },
        ("gpu_partition", "namespace", "pod", "container"),
    ),
    Family(
        "hip_gpu_pod_busy_ratio",
        "Share of time that a container kept the GPU or partition busy, where that can be known.",
        lambda gpu: {
            (pod.partition, pod.namespace, pod.name, pod.container): pod.busy_ratio
            for pod in gpu.pods
            if gpu.reading
        },
        ("gpu_partition", "namespace", "pod", "container"),
    ),
    Family(
        "hip_gpu_slurm_job_info",
        "Each Slurm job that holds the GPU, with its account if our prolog has filed that.",
        lambda gpu: {(job.partition, job.id, job.account): 1 for job in gpu.jobs},
        ("gpu_partition", "job_id", "account"),
    ),
    Family(
        "hip_gpu_slurm_job_memory_used_bytes",
        "VRAM that a Slurm job holds, where that can be known.",
        lambda gpu: {(job.partition, job.id): job.memory_bytes for job in gpu.jobs},
        ("gpu_partition", "job_id"),
    ),
    Family(
        "hip_gpu_slurm_job_busy_ratio",
        "Share of time that a Slurm job kept the GPU or partition busy, where that can be known.",
        lambda gpu: {(job.partition, job.id): job.busy_ratio for job in gpu.jobs if gpu.reading},
        ("gpu_partition", "job_id"),
    ),
)
