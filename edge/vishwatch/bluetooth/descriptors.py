"""File descriptors in asyncio."""

import asyncio


async def wait_until_readable(descriptor: int) -> None:
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(descriptor, is_readable.set)
    except PermissionError:  # epoll refuses a file or /dev/null, which is always readable.
        return
    try:
        await is_readable.wait()
    finally:
        loop.remove_reader(descriptor)
