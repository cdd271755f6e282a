"""A Prometheus exporter that makes AMD and NVIDIA GPUs prove that they still compute."""

__version__ = "0.3.0"
