"""Reads device code, and links it."""
