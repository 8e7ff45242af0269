"""Judges a kernel that is a black box. docs/kernels.md has the method."""
