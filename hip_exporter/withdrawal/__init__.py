"""Tells a scheduler which GPUs have failed."""
