"""The questions that flipwise answers. Each returns a plain result."""
