"""The cases that only the repository needs. suites_bench.py gives them to the harness."""
