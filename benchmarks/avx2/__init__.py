"""Both sides held to AVX2, on a processor that has more. Run `python -m benchmarks.avx2`."""
