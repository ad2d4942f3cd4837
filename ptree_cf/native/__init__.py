"""The SIMD kernels of the recommenders."""
