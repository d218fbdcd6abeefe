"""moto over TLS, with what the AWS provider needs and moto's EKS lacks. Its one argument is its settings."""

import io
import json
import logging
import re
import sys
import threading
from collections.abc import Iterable
from datetime import UTC
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from moto.ec2.models import ec2_backends
from moto.eks.models import Cluster, EKSBackend
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.sts.models import AssumedRole, STSBackend
from werkzeug import Request, Response, run_simple

_EMPTY_LISTS = {"addons": "addons", "identity-provider-configs": "identityProviderConfigs"}
_READ = re.compile(rb"(^|&)Action=(Describe|Get|List)")


def complete_new_clusters(endpoints: dict[str, str], ca_data: str) -> None:
    create_cluster = EKSBackend.create_cluster

    def create_complete_cluster(backend: EKSBackend, **request: Any) -> Cluster:
        cluster = create_cluster(backend, **request)
        cluster.endpoint, cluster.certificate_authority = endpoints[cluster.name], {"data": ca_data}
        ec2, network = ec2_backends[backend.account_id][backend.region_name], cluster.resources_vpc_config
        vpc_id = ec2.get_subnet(network["subnetIds"][0]).vpc_id
        group = ec2.create_security_group(f"eks-cluster-sg-{cluster.name}", "Made by EKS", vpc_id)
        group.add_tag("aws:eks:cluster-name", cluster.name)
        network.update(clusterSecurityGroupId=group.id, vpcId=vpc_id, publicAccessCidrs=["0.0.0.0/0"])
        network.update(endpointPublicAccess=True, endpointPrivateAccess=False)
        return cluster

    EKSBackend.create_cluster = create_complete_cluster  # type: ignore[method-assign, assignment]


def shorten_role_sessions(key_prefix: str) -> None:
    """Has a session named `lasts-SECONDS` end after that long, and say when in its access key."""
    assume_role = STSBackend.assume_role

    def assume_short_role(backend: STSBackend, **request: Any) -> AssumedRole:
        name = re.fullmatch(r"lasts-(\d+)", request["role_session_name"])
        request["duration"] = int(name[1]) if name else 3600
        role = assume_role(backend, **request)
        role.access_key_id = f"{key_prefix}{int(role.expiration.replace(tzinfo=UTC).timestamp())}"
        return role

    STSBackend.assume_role = assume_short_role  # type: ignore[method-assign, assignment]


def main(settings: dict[str, Any]) -> None:
    complete_new_clusters(settings["endpoints"], settings["ca_data"])
    shorten_role_sessions(settings["session_key"])
    moto = DomainDispatcherApplication(create_backend_app)
    answers: dict[tuple[str, str, bytes], Response] = {}  # to reads, since the last write
    one_at_a_time = threading.Lock()

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        listing = re.fullmatch(r"/clusters/[^/]+/([^/]+)", environ["PATH_INFO"])
        if listing and listing[1] in _EMPTY_LISTS:
            start_response("200 OK", [("Content-Type", "application/json")])
            return [json.dumps({_EMPTY_LISTS[listing[1]]: []}).encode()]
        request = Request(environ)
        question = (request.method, request.full_path, request.get_data())
        environ["wsgi.input"] = io.BytesIO(request.get_data())
        is_read = request.method == "GET" or _READ.search(request.get_data())
        # One moto serves every provider, and would take seconds over each reconcile on a slow machine.
        with one_at_a_time:
            if not is_read:
                answers.clear()
            if question not in answers:
                answers[question] = Response.from_app(moto, environ, buffered=True)
            answer = answers[question] if is_read else answers.pop(question)
        return answer(environ, start_response)

    logging.getLogger("werkzeug").setLevel(logging.INFO)
    tls = (settings["certificate"], settings["key"])
    run_simple("127.0.0.1", settings["port"], application, threaded=True, ssl_context=tls)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
