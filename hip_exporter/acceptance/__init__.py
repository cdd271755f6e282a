"""Judges cards against their like: in one node, against a baseline, and across a delivery."""
