"""Runs probes, with limits on their duration and concurrency."""

import asyncio
import contextlib
import errno
import logging
import socket
from collections.abc import Callable, Sequence
from ipaddress import ip_address

from credhealer.access.threads import Threads
from credhealer.core.api.reasons import Reason
from credhealer.core.health.probes import Expectation
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.models import Verdict
from credhealer.probe import judge, tls, wire
from credhealer.probe.guard import Address, Network, evident_address, permitted
from credhealer.probe.outcome import Failed, NotProbed
from credhealer.probe.session import BROKEN, MAX_ANSWER
from credhealer.probe.target import Endpoint, target_of

log = logging.getLogger(__name__)

# From a host name to its addresses. It may block, and raises OSError if there are none.
Resolver = Callable[[str], Sequence[str]]

# Enough for a load balancer in three zones, or for one address of each family.
_MAX_ADDRESSES = 4
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_DOT_HINT = (
    " The server's host ends in a dot, which many proxies and service meshes match to no route:"
    " remove the dot, or add that spelling to their routes."
)


def system_resolver(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class Prober:
    """Runs at most `concurrency` probes at once, each with one socket and `timeout` seconds.

    With `guard`, it dials no loopback or link-local address that is outside `allowed`.
    """

    def __init__(
        self,
        guard: bool,
        allowed: Sequence[Network] = (),
        concurrency: int = 16,
        timeout: float = 10.0,  # twice what Cluster API gives its own health check, which has no handshake
        resolver: Resolver | None = None,
    ) -> None:
        self._guard = guard
        self._allowed = allowed
        self._slots = asyncio.Semaphore(concurrency)
        self._timeout = timeout
        self._resolver = resolver or system_resolver

    async def probe(
        self, kubeconfig: Kubeconfig | Callable[[], Kubeconfig], expected: Expectation | None = None
    ) -> Verdict:
        """Waits for a slot, then probes. Given a function, it fetches the kubeconfig after the wait."""
        await self._slots.acquire()
        threads = Threads()
        try:
            fetched = kubeconfig() if callable(kubeconfig) else kubeconfig
            return await self._probe(fetched, expected or Expectation(), threads)
        except Failed as failure:
            return failure.verdict
        except Exception:
            log.exception("a probe could not be made")
            return NotProbed("credhealer ran out of open files, or met an error that its log names.").verdict
        finally:
            # A lookup that was given up on still holds a thread and a socket, so it keeps the slot.
            threads.when_finished(self._slots.release)

    async def _probe(self, kubeconfig: Kubeconfig, expected: Expectation, threads: Threads) -> Verdict:
        target = target_of(kubeconfig)
        if target.proxy and (evident := evident_address(target.server.host)):
            self._screen(target.server, [evident])
        context = await threads.call(lambda: tls.context(target))
        deadline = asyncio.get_running_loop().time() + self._timeout
        first_hop = target.proxy or target.server
        addresses = self._screen(first_hop, await self._resolve(first_hop, threads, deadline))
        reader, writer = await self._dial(first_hop, addresses, deadline)
        try:
            async with asyncio.timeout_at(deadline):
                session, answer = await wire.sign_in(reader, writer, target, context)
            judge.check_is_signed_in(target.server, kubeconfig, answer)
            verdict = judge.accepted(target.server, session.certificate, expected)
            # A server that has signed the user in is not at fault for leaving further questions open.
            with contextlib.suppress(TimeoutError, *BROKEN):
                async with asyncio.timeout_at(deadline):
                    await judge.check_rights(session, target.server, kubeconfig, expected)
            return verdict
        except TimeoutError:
            message = f"{first_hop} took the connection, but gave no answer within {self._timeout:g} s."
            raise Failed(Reason.TIMEOUT, f"{message} Check the server and its load balancer.") from None
        except Failed as failure:
            if failure.verdict.reason == Reason.UNAVAILABLE and target.server.host.endswith("."):
                raise Failed(Reason.UNAVAILABLE, failure.verdict.message + _DOT_HINT) from None
            raise
        finally:
            writer.transport.abort()  # A polite close waits for the peer.

    async def _resolve(self, peer: Endpoint, threads: Threads, deadline: float) -> list[Address]:
        try:
            return [ip_address(peer.host)]
        except ValueError:
            pass
        try:
            async with asyncio.timeout_at(deadline):
                found = await threads.call(lambda: self._resolver(peer.host))
        except OSError as error:
            if error.errno in _OUT_OF_RESOURCES:
                raise
            found = []
        if not found:
            message = f"The name of {peer} does not resolve. Check that it still exists, and the DNS here."
            raise Failed(Reason.DNS_FAILURE, message)
        return [ip_address(each) for each in dict.fromkeys(found)]

    def _screen(self, peer: Endpoint, addresses: list[Address]) -> list[Address]:
        passed = [each for each in addresses if not self._guard or permitted(each, self._allowed)]
        if not passed:
            raise NotProbed(f"{peer} is a loopback or link-local address. To allow it, use --probe-allow.")
        return passed[:_MAX_ADDRESSES]

    async def _dial(
        self, peer: Endpoint, addresses: list[Address], deadline: float
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Connects to the very addresses that were screened, in turn, each with a share of the time."""
        timed_out = False
        for tried, address in enumerate(addresses):
            share = (deadline - asyncio.get_running_loop().time()) / (len(addresses) - tried)
            try:
                async with asyncio.timeout(share):
                    return await asyncio.open_connection(str(address), peer.port, limit=MAX_ANSWER)
            except TimeoutError:
                timed_out = True
            except OSError as error:
                if error.errno in _OUT_OF_RESOURCES:
                    raise
        if timed_out:
            message = f"{peer} took no connection within {self._timeout:g} s."
            raise Failed(
                Reason.TIMEOUT, f"{message} Check firewalls, network policies and allowed source ranges."
            )
        message = f"{peer} refused the connection, or there is no route to it."
        raise Failed(Reason.CONNECTION_REFUSED, f"{message} Check that it is running, on that port.")
