"""Finds the credentials in files, in any mix of kubeconfigs and manifests."""

import functools
import json
from collections.abc import Sequence

from credhealer.core.api.text import printable
from credhealer.core.facts import Inspection, Subject
from credhealer.core.kubeconfig import FILE_LIMITS, Loaded, UnreadableKubeconfig, load
from credhealer.core.names import LONGEST_NAME
from credhealer.core.subjects import manifests
from credhealer.core.subjects.census import OTHER_CONTEXTS, Census
from credhealer.core.subjects.credential import every_context, read_context, unreadable
from credhealer.core.subjects.documents import MOST_DOCUMENTS, Piece, pieces_of, too_large
from credhealer.core.subjects.manifests import Manifest
from credhealer.core.subjects.suspension import ObjectRef, suspends_renewal

_NO_OBJECT = "document{s} of no kind"


class Files:
    """Reads files into a census.

    Secrets are added only in `finish`, because a Secret's Cluster may be in a later file.
    """

    def __init__(self, census: Census) -> None:
        self.has_met_the_context = False
        self._census, self._scope = census, census.scope
        self._kinds = {(kind.group, kind.name): (kind, reader) for kind, reader in census.kinds}
        self._secrets: list[Manifest] = []
        self._objects = self._kubeconfigs = 0

    def read(self, name: str, raw: bytes) -> None:
        census, self._kubeconfigs = self._census, 0
        rows, objects, without_kind = len(census), self._objects, census.passed_over[_NO_OBJECT]
        is_empty_list = False
        try:
            for piece in pieces_of(raw):
                is_empty_list |= self._read_piece(name, piece)
        except UnreadableKubeconfig as error:
            self.refuse(name, error)
        if (rows, objects, self._kubeconfigs, is_empty_list) == (len(census), self._objects, 0, False):
            census.passed_over[_NO_OBJECT] = without_kind
            self._read_kubeconfig(name, Piece(raw, 0))  # which says what it is not
        elif self._kubeconfigs > 1:
            census.notes.append(f"kubectl reads only the first document of {name}.")

    def merge(self, name: str, files: Sequence[tuple[str, bytes]]) -> None:
        """Merges the kubeconfigs of a KUBECONFIG-style path list as kubectl does, and adds the result."""
        loaded = []
        for path, raw in files:
            try:
                loaded += [load(raw, FILE_LIMITS)] if raw.strip() else []
                if sum(bool(piece.values()) for piece in pieces_of(raw)) > 1:
                    self._census.notes.append(f"Only the first document of {path} is merged: check it alone.")
            except UnreadableKubeconfig as error:
                self.refuse(path, error)
        if loaded:
            self._add_contexts(name, functools.reduce(Loaded.merged_with, loaded), Piece(b"", 0))
        elif not any(raw.strip() for _, raw in files):
            self.read(name, b"")

    def refuse(self, name: str, error: UnreadableKubeconfig, piece: Piece | None = None) -> None:
        message = piece.placed(error.message) if piece else error.message
        self._census.add(Subject("", name, None, None, unreadable(error.reason, message)))

    def finish(self) -> None:
        if self._secrets and self._scope.context is not None:
            self._census.notes.append(
                "--context is for plain kubeconfigs: a Secret's readers take its current one."
            )
        for secret in self._secrets:
            self._census.add_secret(secret, is_alone=self._objects == 1)
        for key in [*self._census.awaited(), *self._census.missing_mirrors()]:
            self._census.add_missing(key)

    def _read_piece(self, name: str, piece: Piece) -> bool:
        """Reads the objects in one document, and returns whether the document is a List."""
        try:
            values, kubeconfigs = piece.values(), self._kubeconfigs
            for fields in manifests.objects_in(values):
                if self._objects >= MOST_DOCUMENTS:
                    raise too_large(f"more than {MOST_DOCUMENTS:,} objects")
                self._read_object(name, piece, fields, is_whole=len(values) == 1 and fields is values[0])
        except UnreadableKubeconfig as error:
            self.refuse(name, error, piece)
            return False
        if (lost := piece.missing_separator()) and kubeconfigs == self._kubeconfigs:
            self.refuse(name, lost, piece)
        elif lost:  # kubectl can use what is left
            cause = piece.placed(lost.message).partition(", so")[0].lower()
            self._census.notes.append(f"In {name}, {cause}: only the last is read. To merge files, give A:B.")
        return any(isinstance(value, dict) and str(value.get("kind")).endswith("List") for value in values)

    def _read_object(self, name: str, piece: Piece, fields: Manifest, is_whole: bool) -> None:
        census = self._census
        try:
            group, kind = manifests.type_of(fields)
        except UnreadableKubeconfig as error:
            self.refuse(name, error)
            return
        self._objects += kind not in ("", "Config")
        if kind == "Config":
            self._read_kubeconfig(name, piece if is_whole else Piece(json.dumps(fields).encode(), 0))
        elif (group, kind) == ("", "Secret"):
            self._secrets.append(manifests.as_secret(fields))
        elif (group, kind) == ("cluster.x-k8s.io", "Cluster"):
            census.add_cluster(manifests.as_cluster(fields))
        elif (group, kind) == ("apps", "Deployment"):
            census.deployments.append(manifests.as_deployment(fields))
        elif group and suspends_renewal(found := manifests.as_object(fields)):
            place = found["metadata"]
            census.suspended.add(ObjectRef(group, kind, place.get("namespace", ""), place["name"]))
        elif not (
            (known := self._kinds.get((group, kind))) and census.add_use(*known, manifests.as_object(fields))
        ):
            census.passed_over[f"{kind} object{{s}}" if kind else _NO_OBJECT] += 1

    def _read_kubeconfig(self, name: str, piece: Piece) -> None:
        self._kubeconfigs += 1
        name += f"#{self._kubeconfigs}" if self._kubeconfigs > 1 else ""
        try:
            self._add_contexts(name, load(piece.raw, FILE_LIMITS), piece)
        except UnreadableKubeconfig as error:
            self.refuse(name, error, piece)

    def _add_contexts(self, name: str, loaded: Loaded, piece: Piece) -> None:
        scope, listed = self._scope, loaded.contexts
        chosen = every_context(loaded) if scope.all_contexts else [loaded.current]
        if scope.context is not None:
            chosen = [scope.context] if scope.context in listed else []
            self.has_met_the_context |= bool(chosen)
        self._census.passed_over[OTHER_CONTEXTS] += len({*listed} - {*chosen})
        for context in chosen:
            inspection, kubeconfig = read_context(loaded.only(context))
            if not kubeconfig:
                [fault] = inspection.findings
                inspection = Inspection(None, (fault._replace(message=piece.placed(fault.message)),))
            shown = printable(context[:LONGEST_NAME]) if context in listed else ""
            self._census.add(Subject("", name, None, None, inspection, context=shown), kubeconfig)
