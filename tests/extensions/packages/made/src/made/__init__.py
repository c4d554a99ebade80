"""A package that CMake builds."""
