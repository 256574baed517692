"""What an instrument does to a scene."""
