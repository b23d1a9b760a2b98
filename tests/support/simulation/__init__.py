"""A made-up world around the real core: hardware, an API server and a clock. A day in it takes milliseconds."""
