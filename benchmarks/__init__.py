"""Speed, memory and scale, on stand-in hardware and a real API server. `make bench` and `make bench-scale`."""
