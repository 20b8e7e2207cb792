"""Fetches an attachment and has it read, within the stated limits."""

import asyncio
from collections.abc import Awaitable, Callable

import aiohttp

from chatagents.domain.files import LARGEST_FILE, Attachment, too_large
from chatagents.domain.text import one_line, storable
from chatagents.media.pool import Pool, Progress
from chatagents.media.protocol import Job, ModelUnavailableError, Page, too_long
from chatagents.settings.schema import Settings

FILE_PATIENCE = 60
HELD_IN_MEMORY = 4


class Reader:
    def __init__(self, settings: Settings, session: aiohttp.ClientSession) -> None:
        self._voice, self._session = settings.voice, session
        self._endpoint = settings.providers[settings.voice.provider] if settings.voice.provider else None
        # Speech has its own worker and its own line, so a long recording never holds up a photo.
        self._pools = {True: Pool(1), False: Pool(2)}
        self._lines = {is_speech: asyncio.Semaphore(HELD_IN_MEMORY) for is_speech in self._pools}

    async def read(self, attachment: Attachment, fetch: Callable[[], Awaitable[bytes]], progress: Progress) -> bytes:
        """A JPEG for an image, and UTF-8 text for anything else: empty if no speech was heard."""
        voice, is_speech = self._voice, attachment.kind == "speech"
        if attachment.size > LARGEST_FILE:
            raise too_large()
        if attachment.seconds > voice.max_length:
            raise too_long(voice.max_length)
        async with self._lines[is_speech]:
            data = await fetch()
            model = "" if self._endpoint else voice.whisper
            job = Job(
                attachment.kind, attachment.name, len(data), voice.max_length, model, voice.device, voice.language
            )
            patience = FILE_PATIENCE + (3 * voice.max_length if is_speech else 0)
            result = await self._pools[is_speech].do(job, data, patience, progress)
            return await self._ask_endpoint(result) if is_speech and self._endpoint and result else result

    async def words_of(self, name: str, data: bytes, page: Page) -> str:
        job = Job("document", name, len(data), page=page)
        return (await self._pools[False].do(job, data, FILE_PATIENCE, lambda megabytes: asyncio.sleep(0))).decode()

    async def close(self) -> None:
        for pool in self._pools.values():
            await pool.close()

    async def _ask_endpoint(self, wav: bytes) -> bytes:
        assert self._endpoint
        form = aiohttp.FormData({"model": self._voice.model or "whisper-1"})
        form.add_field("file", wav, filename="speech.wav", content_type="audio/wav")
        if self._voice.language:
            form.add_field("language", self._voice.language)
        try:
            async with self._session.post(
                f"{self._endpoint.base_url.rstrip('/')}/audio/transcriptions",
                data=form,
                headers={"Authorization": f"Bearer {self._endpoint.api_key or 'none'}"},
                timeout=aiohttp.ClientTimeout(total=self._endpoint.patience),
            ) as response:
                if not response.ok:
                    raise ModelUnavailableError(one_line(f"HTTP {response.status}: {await response.text()}", 300))
                return storable((await response.json())["text"]).strip().encode()
        except (aiohttp.ClientError, TimeoutError, LookupError, TypeError, ValueError) as error:
            raise ModelUnavailableError(f"{type(error).__name__}: {error}") from None
