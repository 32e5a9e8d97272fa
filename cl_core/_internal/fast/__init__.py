"""Faster ways to compute what our own networks compute: on CPUs, and on CUDA devices."""
