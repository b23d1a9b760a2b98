"""Stand-in machines and real servers, for the tests and the benchmarks."""
