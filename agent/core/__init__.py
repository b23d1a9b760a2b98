"""All that the running agent decides. It has no clock, no thread and no I/O: events go in, and actions come out."""
