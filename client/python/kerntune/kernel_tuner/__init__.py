"""Kernel Tuner's `tune_kernel`. Its arguments become a T1 file, which the program tunes."""
