"""Tests GPUs because a person or a scheduler has asked: for `check`, `retest` and `doctor`."""
