"""One module a command. Each has `add_arguments(parser)`, which ends with `parser.runs(function, Options)`."""
