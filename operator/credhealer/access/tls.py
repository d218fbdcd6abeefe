"""Builds TLS contexts from PEM bytes, with the same trust rules as client-go."""

import contextlib
import functools
import os
import re
import ssl
from collections.abc import Iterator

_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


class Unusable(Exception):
    """A certificate or key cannot be loaded. The message names the kubeconfig field, but not its value."""


def context(
    ca: bytes = b"", certificate: bytes = b"", key: bytes = b"", insecure: bool = False
) -> ssl.SSLContext:
    # Not create_default_context(), which loads every public CA and obeys SSLKEYLOGFILE.
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in Go: any certificate in the bundle is a root, and a common name is not a host name.
    made.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    made.hostname_checks_common_name = False
    try:
        if insecure:
            made.check_hostname, made.verify_mode = False, ssl.CERT_NONE
        elif ca:
            made.load_verify_locations(cadata="".join(certificates_in(ca)))
        else:
            made.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise Unusable("certificate-authority-data holds no usable certificate.") from None
    if certificate:
        with _in_memory(certificate) as certificate_path, _in_memory(key) as key_path:
            try:
                # Without a password, OpenSSL would ask for one on the terminal.
                made.load_cert_chain(certificate_path, key_path, password=b"")
            except OSError:
                raise Unusable("client-certificate-data and client-key-data are not a usable pair.") from None
    return made


@functools.lru_cache(maxsize=32)  # a connection asks twice, and is often followed by another to that cluster
def certificates_in(pem: bytes) -> tuple[str, ...]:
    """Returns the certificates of a bundle that can be loaded. Like Go, it passes over the others."""
    scratch, usable = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), []
    for block in _CERTIFICATE.findall(pem.decode("ascii", "ignore")):
        try:
            scratch.load_verify_locations(cadata=block)
        except ssl.SSLError:
            continue
        usable.append(f"{block}\n")
    return tuple(usable)


def server_context(certificate: bytes, key: bytes) -> ssl.SSLContext:
    """Returns a TLS context for a server with this PEM certificate and key. Raises SSLError."""
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with _in_memory(certificate) as certificate_path, _in_memory(key) as key_path:
        made.load_cert_chain(certificate_path, key_path, password=b"")
    return made


@contextlib.contextmanager
def _in_memory(pem: bytes) -> Iterator[str]:
    """Yields a path from which `pem` can be read once, because `ssl` loads a key only from a path.

    Except on Windows, nothing is written to disk.
    """
    if hasattr(os, "memfd_create"):  # a Python built for an old libc, as conda's is, lacks it
        with open(os.memfd_create("pem"), "wb", buffering=0) as file:
            file.write(pem)
            yield f"/proc/self/fd/{file.fileno()}"
        return
    if os.name == "nt":  # it has no path to a pipe, so there the key is in a private file for a moment
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            with open(os.path.join(folder, "pem"), "wb") as copy:
                copy.write(pem)
            yield copy.name
        return
    read_end, write_end = os.pipe()
    with open(read_end, "rb"):
        with open(write_end, "wb", buffering=0) as pipe:
            os.set_blocking(write_end, False)  # What does not fit is cut off, and then fails to load.
            pipe.write(pem)
        yield f"/dev/fd/{read_end}"
