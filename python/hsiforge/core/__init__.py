"""What every layer uses: scenes and their fields, arrays, checks, files and progress."""
