# The build writes the module, from package.yml.
__version__: str
