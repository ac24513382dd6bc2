"""Readers of other evaluators' result files, one for each."""
