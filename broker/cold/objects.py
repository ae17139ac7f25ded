"""A folder or a bucket, through obstore."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from interlock.schemas import ids
from interlock.schemas.cold import is_folder
from interlock.schemas.damage import DamagedObjectError
from interlock.schemas.errors import ColdStoreError
from interlock.schemas.limits import MIB

if TYPE_CHECKING:
    from obstore.store import ObjectStore

T = TypeVar("T")

PATIENCE = 10.0  # seconds, and one more for each MiB
_AT_ONCE = 16


class AnotherStoreError(ColdStoreError):
    """What is at the address is not the store that Redis knows, so its lack of an object says nothing."""


class Objects:
    """One namespace's. Every failure is a `ColdStoreError`, or for a missing object a `DamagedObjectError`."""

    def __init__(self, address: str, namespace: str) -> None:
        self.address = address
        self._namespace = namespace
        self._folder = Path(address) if is_folder(address) else None
        self._marker = f"{namespace}/store-id"
        self._threads = ThreadPoolExecutor(_AT_ONCE, "interlock-cold")

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def identify(self) -> str:
        """The store's id, which it gets now if it has none. It goes with the store when that is moved or copied."""
        return await self._do(lambda: self._read_id() or self._mark())

    async def check(self, store: str) -> None:
        if await self._do(self._read_id) != store:
            raise self.is_another()

    def is_another(self) -> AnotherStoreError:
        return AnotherStoreError(
            f"the cold store at {self.address} is not the one that has been in use, whose {self._marker} is not there; "
            "every worker, server and client needs the same one. If it is lost, see `interlock write-off --help`"
        )

    async def read(self, store: str, name: str, start: int, size: int) -> bytes:
        def read() -> bytes | None:
            if self._folder and not self._folder.is_dir():
                return None
            with suppress(FileNotFoundError):
                try:
                    return bytes(self._store.get_range(name, start=start, length=size))
                except Exception:
                    if self._store.head(name)["size"] > start:
                        raise
                    return b""  # it has been cut short
            return None

        if (data := await self._do(read, size)) is None:
            await self.check(store)
            raise DamagedObjectError(name, "missing")
        return data

    async def write(self, name: str, data: bytes) -> None:
        """Returns once it has been read back."""

        def write() -> bool:
            self._store.put(name, data, use_multipart=False)  # the parts of a broken upload would stay for ever
            self._sync(name)
            return self._store.get(name).bytes() == data

        if not await self._do(write, 2 * len(data)):
            raise ColdStoreError(f"the cold store at {self.address} gave back other bytes than it was given")

    async def delete(self, name: str) -> None:
        def delete() -> None:
            with suppress(FileNotFoundError):
                self._store.delete(name)
            if self._folder and (path := self._folder / name).parent.exists():
                path.with_name(f"{path.name}#1").unlink(missing_ok=True)  # obstore's draft, if its writer was killed
                self._sync(str(Path(name).parent))

        await self._do(delete)

    async def sizes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        pages = await self._do(lambda: iter(self._store.list(self._namespace, chunk_size=1000)))
        while page := await self._do(lambda: next(pages, None)):
            sizes |= {each["path"]: each["size"] for each in page}
        return sizes

    @cached_property
    def _store(self) -> "ObjectStore":
        from obstore import store  # not before it is needed, since most commands never read cold data

        if self._folder:
            return store.LocalStore(self._folder)
        patience = timedelta(seconds=PATIENCE)
        return store.from_url(self.address, retry_config={"max_retries": 2, "retry_timeout": patience})

    def _read_id(self) -> str | None:
        with suppress(FileNotFoundError):
            if self._folder is None or self._folder.is_dir():
                return bytes(self._store.get(self._marker).bytes()).decode(errors="replace").strip()
        return None

    def _mark(self) -> str:
        from obstore.exceptions import AlreadyExistsError

        if self._folder:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(AlreadyExistsError):
            self._store.put(self._marker, ids.new_token().encode(), mode="create")
        self._sync(self._marker)
        return bytes(self._store.get(self._marker).bytes()).decode()

    def _sync(self, name: str) -> None:
        """obstore leaves a file in the system's cache, where a power cut would lose it."""
        for each in (Path(name), *Path(name).parents) if self._folder else ():
            descriptor = os.open(self.address / each, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    async def _do(self, work: Callable[[], T], size: int = 0) -> T:
        seconds = PATIENCE + size / MIB
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except Exception as error:
            cause = str(error).partition("\n")[0] or f"no answer in {seconds:.0f} s"
            raise ColdStoreError(f"cannot use the cold store at {self.address}: {cause:.400}") from error
