"""Read requests' bodies and options, within the limits and without touching the disk."""

import asyncio
import io
from collections.abc import AsyncGenerator
from typing import BinaryIO

from starlette.datastructures import ImmutableMultiDict, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from lipwise.configs.settings import ServerSettings
from lipwise.configs.text import ConfigError, decode_text
from lipwise.frontends.media import Seconds
from lipwise.service.codec import validated
from lipwise.service.messages import Options, ServiceError

# Forms are parsed on the event loop, so a little at a time.
_PART = 2**14
_MOST_FIELDS = 11_000


async def parts(request: Request, most: int, idle: Seconds) -> AsyncGenerator[bytes]:
    declared, size = int(request.headers.get("content-length", 0)), 0
    arriving = request.stream()
    while max(declared, size) <= most:
        try:
            data = await asyncio.wait_for(anext(arriving), idle)
        except TimeoutError:
            raise ServiceError("idle", f"nothing came for the limit of {idle:g} s") from None
        if not data:
            return
        size += len(data)
        for at in range(0, len(data), _PART):
            yield data[at : at + _PART]
            await asyncio.sleep(0)
    raise ServiceError("too_large", f"the upload is larger than the limit of {most:,} bytes")


async def read_upload(request: Request, limits: ServerSettings) -> tuple[BinaryIO, Options]:
    """The recording, which is the body or a form's `file`, and the query's and form's options."""
    fields = request.query_params.multi_items()
    options = _options(fields)
    body = parts(request, limits.max_upload_bytes, limits.idle_seconds)
    recording: BinaryIO = io.BytesIO()
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        recording, more = await _form(request, body, limits)
        options = _options(fields + more)
    else:
        async for part in body:
            recording.write(part)
    recording.seek(0)
    return recording, options


async def _form(
    request: Request, body: AsyncGenerator[bytes], limits: ServerSettings
) -> tuple[BinaryIO, list[tuple[str, str]]]:
    most = limits.max_message_bytes
    parser = MultiPartParser(
        request.headers, body, max_files=2, max_fields=_MOST_FIELDS, max_part_size=most
    )
    # Zero means that a file never moves from memory to the disk.
    parser.spool_max_size = 0
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise ServiceError("bad_message", f"the form cannot be read: {error.message}") from None
    if not isinstance(recording := form.get("file"), UploadFile):
        raise ServiceError("bad_media", "send the recording as the form's file named 'file'")
    others = [(name, value) for name, value in form.multi_items() if name != "file"]
    if sum(len(value) if isinstance(value, str) else value.size or 0 for _, value in others) > most:
        raise ServiceError("too_large", f"the options are larger than the limit of {most:,} bytes")
    return recording.file, await asyncio.to_thread(
        lambda: [(name, _text(name, value)) for name, value in others]
    )


def _text(name: str, value: str | UploadFile) -> str:
    if isinstance(value, str):
        return value
    try:
        # The line end tells a file with one phrase from the name of a stock grammar.
        return decode_text(value.file.read(), f"the form's {name:.40}") + "\n"
    except ConfigError as error:
        raise ServiceError("bad_grammar", str(error)) from None


def _options(fields: list[tuple[str, str]]) -> Options:
    given = ImmutableMultiDict(fields)
    streams = ",".join(given.getlist("streams")).replace(",", " ").split()
    lists = {"phrases": given.getlist("phrases") or None, "streams": streams or None}
    keywords = ",".join(given.getlist("keywords")) if "keywords" in given else None
    return validated(Options, {**given, **lists, "keywords": keywords})
