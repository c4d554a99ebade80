"""What the module extension and its repository rules run."""
