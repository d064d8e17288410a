"""Finds the ledgers of a changing set of processes, and keeps them open."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable

from poireau.messages import PoireauError, say
from poireau.model.process import Process
from poireau.model.store import Store
from poireau.session.collect.ledger import Ledger
from poireau.session.collect.own_profiles import OwnProfiles
from poireau.sources.ledger import access as ledger_access
from poireau.sources.ledger.access import Access
from poireau.system import files
from poireau.target import library, procfs


class Ledgers:
    def __init__(self, store: Store) -> None:
        files.raise_descriptor_limit()
        self._store = store
        self.open: dict[Process, Ledger] = {}
        self.own = OwnProfiles(store)  # of runtimes that need no ledger
        self.with_perf = False
        self.before_closing: Callable[[Ledger], None] = lambda _: None
        self._seen_paths: set[str] = set()

    def add(self, access: Access) -> Ledger | None:
        """Takes the access over. None if the ledger is known already, or has just gone."""
        try:
            ledger = Ledger(self._store, access, with_perf=self.with_perf)
            if self._outranks_twin(ledger):
                ledger = Ledger(self._store, access, with_perf=self.with_perf)
            if not ledger.process.source.is_complete:
                if ledger.reload():
                    self.open[ledger.process] = ledger
                    self._store.advance(time.monotonic())
                    return ledger
                if not self.with_perf:
                    self._store.retire(ledger.process)
        except PoireauError:
            access.close()
            raise
        access.close()
        return None

    def _outranks_twin(self, ledger: Ledger) -> bool:
        """Drops what was read from a copy, or a forgery, in favour of the better evidence."""
        process = ledger.process
        if not process.source.is_complete:
            return False
        twin = self.open.get(process)
        known = (bool(twin and twin.access.pid), not process.is_over, process.source.events)
        rank = (bool(ledger.access.pid), ledger.access.is_in_use(), ledger.events)
        if ledger.events != process.source.events and not (known[0] or rank[0]):
            say(f"{ledger.access.label} is one of two ledgers of one process; the later counts.")
        if rank <= known or known[0]:
            return False
        self.close(process)
        self._store.discard(process)
        return True

    def require(self, pid: int) -> None:
        """Adds a process that the user named, or says why not."""
        try:
            if access := ledger_access.in_process(pid):
                self.add(access)
            if self.own.add(pid) and not access:
                self.own.check_readable(pid)
            if access or pid in self.own.open:
                return
            loaded = library.is_loaded(pid)
        except PermissionError as error:
            raise ledger_access.refusal(pid) from error
        except OSError as error:
            raise ledger_access.no_such_process(pid) from error
        if not procfs.task(pid):
            raise ledger_access.no_such_process(pid)
        if not loaded:
            raise ledger_access.not_loaded(pid)

    def look_at(self, pids: Iterable[int]) -> None:
        """Adds those of the processes that have a ledger which we may read."""
        known = {ledger.access.pid for p, ledger in self.open.items() if not p.is_over}
        for pid in pids:
            if pid not in known:
                with contextlib.suppress(OSError, PoireauError):
                    if (access := ledger_access.in_process(pid)) and self.add(access):
                        self.own.publish()

    def look_at_own(self, pids: Iterable[int]) -> None:
        """Adds those whose runtime keeps its own profile, each with its ledger if it has one."""
        self.own.look_at(pids)
        self.look_at(self.own.open)

    def look_in(
        self, directory: str, *, running_only: bool = False, removes_ended: bool = False
    ) -> None:
        """Adds the files that are new. One that cannot be read is a warning, and a blind spot."""
        paths = ledger_access.paths_in(directory)
        self._seen_paths.intersection_update(paths)
        if running_only:
            self._store.unread_files.intersection_update(paths)
        for path in paths:
            if path in self._seen_paths:
                continue
            self._seen_paths.add(path)
            try:
                access = ledger_access.in_file(path, follow=False)
                if running_only and not access.is_in_use():
                    access.close()
                elif (ledger := self.add(access)) and ledger.process.is_over:
                    self.close(ledger.process)
                    if removes_ended:
                        with contextlib.suppress(OSError):
                            os.unlink(path)
            except PoireauError as error:
                if os.path.lexists(path):
                    say(f"skipping a ledger: {error}")
                    self._store.unread_files.add(path)

    def close(self, process: Process) -> None:
        if ledger := self.open.pop(process, None):
            self.before_closing(ledger)
            ledger.access.close()

    def remove_closed(self) -> None:
        """Deletes the files that have been read to their end. For a directory of our own."""
        for path in self._seen_paths - {ledger.access.label for ledger in self.open.values()}:
            with contextlib.suppress(OSError):
                os.unlink(path)

    def reload(self) -> None:
        for process, ledger in list(self.open.items()):
            if not ledger.reload():
                self._store.end(process, "ended", ledger.synced)
            if process.is_over:
                self.close(process)
        self.own.reload()
        self._store.advance(time.monotonic())
