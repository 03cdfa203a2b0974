"""A sandbox on a Cordon server."""

import asyncio
import json
import os
import tempfile
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import IO, Any, Self

import e2b
import httpx

from .bundle import Bundle, check_destination, unpack
from .errors import CordonError, tagged, translating
from .workspace import pack

# A first sandbox of a size boots a template, and an ending one is scanned.
PATIENCE_SECONDS = 600
POLL_SECONDS = 0.5
# Long enough for a fleet to tell whether a node that does not answer is lost.
AWAY_SECONDS = 120


def setting(given: str | None, name: str, variable: str) -> str:
    """E2B's SDK would fall back to a public service, and send it the token."""
    value = given or os.environ.get(variable)
    if not value:
        raise CordonError(f"give {name}=, or set {variable}")
    return value


async def pieces(file: IO[bytes]) -> AsyncIterator[bytes]:
    file.seek(0)
    while piece := await asyncio.to_thread(file.read, 1 << 20):
        yield piece


class Sandbox:
    """Lasts as long as its `async with` block, which leaves `bundle`, however it ends.

    `task` is trusted text: a human's words, never an issue's. `policy` can only narrow the server's. `out` is
    a new or empty folder for the whole bundle. `options` are those of `e2b.AsyncSandbox.create`.
    """

    id: str
    bundle: Bundle

    def __init__(
        self,
        workspace: str | os.PathLike[str] | None = None,
        *,
        task: str | None = None,
        policy: Mapping[str, Any] | None = None,
        out: str | os.PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
        **options: Any,
    ) -> None:
        self._url = setting(url, "url", "E2B_API_URL").rstrip("/")
        self._token = setting(token, "token", "E2B_API_KEY")
        self._workspace = None if workspace is None else Path(workspace)
        self._out = None if out is None else Path(out)
        self._metadata = dict(options.pop("metadata", None) or {})
        if task is not None:
            self._metadata["cordon.task"] = task
        if policy is not None:
            self._metadata["cordon.policy"] = json.dumps(dict(policy))
        self._options: dict[str, Any] = {"request_timeout": PATIENCE_SECONDS} | options

    async def __aenter__(self) -> Self:
        if self._out:
            check_destination(self._out)
        async with AsyncExitStack() as on_failure:
            self._client = await on_failure.enter_async_context(
                httpx.AsyncClient(
                    base_url=f"{self._url}/cordon/v1",
                    headers={"X-API-Key": self._token},
                    timeout=PATIENCE_SECONDS,
                )
            )
            async with self._upload() as uploaded:
                # In a fleet, the sandbox must be made where its workspace is.
                node = uploaded.get("cordon.workspace", "").rpartition("-")[0]
                if node:
                    headers = self._options.get("api_headers") or {}
                    self._options["api_headers"] = {**headers, "Cordon-Node": node}
                self.e2b = await e2b.AsyncSandbox.create(
                    metadata=self._metadata | uploaded,
                    api_url=self._url,
                    sandbox_url=self._url,
                    api_key=self._token,
                    debug=False,
                    **self._options,
                )
                on_failure.push_async_callback(self.e2b.kill)
            on_failure.pop_all()
        self.id = self.e2b.sandbox_id
        self.commands = translating(self.e2b.commands)
        self.files = translating(self.e2b.files)
        self.pty = translating(self.e2b.pty)
        return self

    async def __aexit__(self, *failure: object) -> None:
        """If the changes cannot be collected, this raises, and the sandbox stays until its timeout."""
        try:
            await self._finish()
        finally:
            await self._client.aclose()

    async def diff(self) -> bytes:
        """The changes so far. Unlike the bundle's patch, this is neither scanned nor signed."""
        return await self._call("GET", f"/sandboxes/{self.id}/diff")

    async def distrust(self, text: str, source: str) -> None:
        """Tells the taint gate of text that the agent got from elsewhere, such as an issue."""
        await self._call("POST", f"/sandboxes/{self.id}/taint", content=text, params={"source": source})

    async def decision(self, request: str) -> bool:
        """Waits for a human. True if the held call can now be made again.

        False if the request is denied or expires, or the sandbox ends.
        """
        while await self.e2b.is_running():
            state = json.loads(await self._call("GET", f"/approvals/{request}"))["state"]
            if state != "pending":
                return bool(state == "signed")
            await asyncio.sleep(POLL_SECONDS)
        return False

    @asynccontextmanager
    async def _request(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        try:
            async with self._client.stream(method, path, **options) as reply:
                if not reply.is_success:
                    await reply.aread()
                    is_json = reply.headers.get("Content-Type") == "application/json"
                    message = (
                        f"{reply.status_code}: {reply.json()['message'] if is_json else reply.text[:200]}"
                    )
                    raise tagged(message) or CordonError(message, status_code=reply.status_code)
                yield reply
        except httpx.HTTPError as error:
            raise CordonError(f"{method} {path} at {self._url} failed: {error!r}") from error

    async def _call(self, method: str, path: str, **options: Any) -> bytes:
        async with self._request(method, path, **options) as reply:
            return await reply.aread()

    @asynccontextmanager
    async def _upload(self) -> AsyncIterator[dict[str, str]]:
        """Gives the metadata that names the workspace."""
        if not self._workspace:
            yield {}
            return
        with tempfile.TemporaryFile() as file:
            await asyncio.to_thread(pack, self._workspace, file)
            length = {"Content-Length": str(file.tell())}
            upload = json.loads(await self._call("POST", "/workspaces", content=pieces(file), headers=length))
        try:
            yield {"cordon.workspace": upload["id"]}
        finally:
            await self._call("DELETE", f"/workspaces/{upload['id']}")

    async def _finish(self) -> None:
        deadline = time.monotonic() + AWAY_SECONDS
        while True:
            try:
                return await self._fetch_bundle()
            except CordonError as error:
                if error.status_code not in (502, 503, 504) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(POLL_SECONDS)

    async def _fetch_bundle(self) -> None:
        at = f"/sandboxes/{self.id}"
        result = json.loads(await self._call("POST", f"{at}/finish"))
        patch = await self._call("GET", f"{at}/bundle/changes.patch") if result["patch"] else None
        self.bundle = Bundle(
            result, patch, await self._call("GET", f"{at}/bundle/attestation.json"), self._out
        )
        if self._out:
            with tempfile.TemporaryFile() as file:
                async with self._request("GET", f"{at}/bundle") as reply:
                    async for piece in reply.aiter_bytes():
                        file.write(piece)
                file.seek(0)
                await asyncio.to_thread(unpack, file, self._out)
