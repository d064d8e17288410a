"""One module a command. They parse arguments and wire the other packages together."""
