"""Opens whatever the user names as a run."""

import os
import shutil
import weakref
from pathlib import Path

from flipwise.runs.run import BASELINE_SUFFIX, Run, is_run_folder

RunLike = str | os.PathLike[str] | Run
"""A run folder, a `.baseline` file, another evaluator's results, or a result with a run behind it."""


def open_run(run: RunLike, metric: str | None = None, filter: str | None = None) -> Run:
    """Anything but a run folder is unpacked into a temporary one, which lasts as long as the `Run`."""
    if isinstance(run, Run):
        return run
    path = Path(run)
    if is_run_folder(path):
        return Run(path)

    import tempfile

    from flipwise.runs.baseline_file import unpack_baseline
    from flipwise.runs.importing import import_into

    folder = Path(tempfile.mkdtemp(prefix="flipwise-"))
    try:
        if path.suffix.lower() == BASELINE_SUFFIX:
            unpack_baseline(folder, path)
        else:
            import_into(folder, path, None, metric, filter)
        opened = Run(folder, path)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(opened, shutil.rmtree, folder, ignore_errors=True)
    return opened
