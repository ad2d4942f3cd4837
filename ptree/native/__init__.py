"""The SIMD kernels, and the choice among their instruction sets."""
