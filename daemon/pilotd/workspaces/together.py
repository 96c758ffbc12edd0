"""Running a few things side by side."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import anyio

A = TypeVar("A")
B = TypeVar("B")


async def together(jobs: Iterable[Callable[[], Awaitable[A]]]) -> list[A]:
    """The results, in order. All jobs end before the first error is raised, as it is."""
    results: dict[int, A] = {}
    errors: list[Exception] = []

    async def run(number: int, job: Callable[[], Awaitable[A]]) -> None:
        try:
            results[number] = await job()
        except Exception as error:
            errors.append(error)

    async with anyio.create_task_group() as tasks:
        for number, job in enumerate(jobs):
            tasks.start_soon(run, number, job)
    if errors:
        raise errors[0]
    return [results[number] for number in sorted(results)]


async def both(one: Callable[[], Awaitable[A]], other: Callable[[], Awaitable[B]]) -> tuple[A, B]:
    results: list[Any] = await together([one, other])
    return results[0], results[1]
