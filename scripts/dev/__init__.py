"""Servers on loopback, for tests, benchmarks and the team demo. They are not part of the wheel."""
