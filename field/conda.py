"""Packages from conda-forge, kept in the cache."""

import asyncio
from pathlib import Path

import rattler

from field.harness import CACHE, building


async def _install(place: Path, specs: tuple[str, ...]) -> None:
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=system)
    await rattler.install(records, place, show_progress=False)


def installed(name: str, *specs: str) -> Path:
    place = CACHE / name
    stamp = place / ".packages"
    with building(name):
        if not stamp.exists() or stamp.read_text() != " ".join(specs):
            asyncio.run(_install(place, specs))
            stamp.write_text(" ".join(specs))
    return place
