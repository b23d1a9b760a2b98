"""One module a vendor, each with `read(host, cards) -> Reading`. They are imported in probe children only."""
