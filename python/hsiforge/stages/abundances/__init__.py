"""The [abundances] table."""
