"""Data sets, protocols, scorers and outcomes. Knows no engine."""
