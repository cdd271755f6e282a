"""Finds which GPU harmed a job, from what Prometheus has recorded."""
