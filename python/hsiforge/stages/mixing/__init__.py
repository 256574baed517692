"""The [mixing] and [targets] tables."""
