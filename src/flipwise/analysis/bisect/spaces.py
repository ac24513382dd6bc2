"""What can be searched: a repository's commits, or an ordered list of values."""

import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from flipwise.core.errors import InputError, require

Judgement = Literal["good", "bad", "skip"]


class Space(ABC):
    good: str
    bad: str
    size: int
    """How many points could be the first bad one."""

    @abstractmethod
    def next(self) -> str | None:
        """The point to judge now, or None when the search is over."""

    @abstractmethod
    def mark(self, point: str, judgement: Judgement) -> None: ...

    @abstractmethod
    def suspects(self) -> list[str]:
        """The points that could still be the first bad one, oldest first."""

    @abstractmethod
    def parents(self, point: str) -> list[str]: ...

    def prepare(self, point: str) -> Path | None:
        """The folder to start the server in."""
        return None

    def describe(self, point: str) -> str:
        return ""


class Values(Space):
    def __init__(self, values: Sequence[str]) -> None:
        require(
            len(values) >= 2 and len(set(values)) == len(values),
            "--values needs two or more distinct values, from good to bad.",
        )
        self._values = list(values)
        self.good, self.bad, self.size = values[0], values[-1], len(values) - 1
        self._low, self._high = 0, len(values) - 1
        self._skipped: set[str] = set()

    def next(self) -> str | None:
        untried = [i for i in range(self._low + 1, self._high) if self._values[i] not in self._skipped]
        return self._values[min(untried, key=lambda i: abs(2 * i - self._low - self._high))] if untried else None

    def mark(self, point: str, judgement: Judgement) -> None:
        if judgement == "good":
            self._low = self._values.index(point)
        elif judgement == "bad":
            self._high = self._values.index(point)
        else:
            self._skipped.add(point)

    def suspects(self) -> list[str]:
        return self._values[self._low + 1 : self._high + 1]

    def parents(self, point: str) -> list[str]:
        return [self._values[self._values.index(point) - 1]]


class Commits(Space):
    """Works in a clone that borrows the repository's objects, so not even its `.git` is written to."""

    def __init__(self, repo: Path, good: str, bad: str, worktree: Path) -> None:
        require(repo.is_dir(), f"--repo {repo} is not a folder.")
        self._tree = repo
        top = self._git(
            "rev-parse", "--path-format=absolute", "--git-common-dir", problem=f"{repo} is not a git repository"
        )
        self.good, self.bad = (
            self._git(
                "rev-parse",
                "--verify",
                "--end-of-options",
                f"{name}^{{commit}}",
                problem=f"{repo} has no commit '{name}'",
            )
            for name in (good, bad)
        )
        require(self.good != self.bad, "--good and --bad are the same commit.")
        self._git(
            "merge-base",
            "--is-ancestor",
            self.good,
            self.bad,
            problem=f"--good {good} must be an ancestor of --bad {bad}",
        )
        self._git("clone", "--quiet", "--shared", "--no-checkout", top, str(worktree))
        self._tree = worktree
        self.prepare(self.bad)
        self._goods, self._newest_bad, self._judged = [self.good], self.bad, {self.good, self.bad}
        self.size = len(self.suspects())
        self._git("bisect", "start", "--no-checkout", self.bad, self.good)

    def _git(self, *arguments: str, problem: str | None = None, may_fail: bool = False) -> str:
        # Inside a git hook, these would point every command back at the user's checkout.
        env = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}
        try:
            done = subprocess.run(
                ["git", "-C", str(self._tree), *arguments], capture_output=True, text=True, errors="replace", env=env
            )
        except FileNotFoundError:
            raise InputError("bisect --repo needs git, which is not on the PATH.") from None
        if done.returncode and not may_fail:
            raise InputError(f"{problem or f'git {arguments[0]} failed: {done.stderr.strip()}'}.")
        return done.stdout.strip()

    def next(self) -> str | None:
        point = self._git("rev-parse", "BISECT_HEAD")
        return None if point in self._judged else point

    def mark(self, point: str, judgement: Judgement) -> None:
        self._judged.add(point)
        if judgement == "good":
            self._goods.append(point)
        elif judgement == "bad":
            self._newest_bad = point
        self._git("bisect", judgement, point, may_fail=True)  # it fails when only skipped commits are left

    def suspects(self) -> list[str]:
        return self._git("rev-list", "--reverse", "--topo-order", self._newest_bad, "--not", *self._goods).split()

    def parents(self, point: str) -> list[str]:
        return self._git("rev-parse", f"{point}^@").split()

    def prepare(self, point: str) -> Path:
        self._git("checkout", "--quiet", "--force", "--detach", point)
        self._git("clean", "-fdq")  # ignored files stay, so that builds can be incremental
        return self._tree

    def describe(self, point: str) -> str:
        return self._git("log", "-1", "--format=%s", point)
