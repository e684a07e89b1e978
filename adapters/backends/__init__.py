"""Backends move bytes under keys."""
