"""The [endmembers] and [variability] tables."""
