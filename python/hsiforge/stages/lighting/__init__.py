"""The [geometry] and [shading] tables."""
