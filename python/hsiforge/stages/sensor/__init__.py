"""The [sensor], [view] and [downsample] tables."""
