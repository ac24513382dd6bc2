"""One small interface, and a file for each engine. Knows no task."""
