"""The run folder, the request loop, import and export."""
