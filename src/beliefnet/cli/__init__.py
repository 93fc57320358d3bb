"""The command-line interface: one module for each command, and their shared options."""
