"""Limits on what flipwise reads, far above real use. `docs/formats.md` lists them."""

MB = 1024 * 1024

LINE_BYTES = 64 * MB
"""One line of a JSONL file, one cell of a table, or one member of an archive."""

DOCUMENT_BYTES = 1024 * MB
"""A file that has to be parsed whole, or all that an archive or Parquet file expands to."""

PASSES = 1000
LOGPROBS = 100
