"""Other projects' interfaces over `hsiforge.unmix`, so that a program changes only an import."""
