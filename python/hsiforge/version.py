from importlib.metadata import version

__version__ = version("hsiforge")
