"""The core's hands: clocks, threads, sockets and files. They tell it what happens, and do what it decides."""
