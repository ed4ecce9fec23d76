"""Patches that let torch, vLLM, Ray and verl run without a GPU, from their CUDA wheels.

`verify` and `rehearse` copy this package beside the environment under test, and import it in each of its
processes. So it keeps to the standard library of Python 3.9, and imports nothing else of envcheck.
"""
