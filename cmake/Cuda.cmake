# Decides whether the CUDA backend is built, and sets QUANTD_HAS_CUDA.
set(QUANTD_HAS_CUDA OFF)
