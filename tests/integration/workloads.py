"""Deployments and hand-made Pods. The control plane has nothing that would make or run one."""

from e2e.local.api import ApiError

AGENT, IMAGE = "credhealer-agent", "registry.example.test/credhealer:1"
CORE = "capi-controller-manager"


def deployment(namespace, name, image="registry.example.test/manager:v1.14.0", labels=None, **pod_spec):
    manager = {"name": "manager", "image": image, "volumeMounts": [{"name": "cert", "mountPath": "/cert"}]}
    spec = {
        "containers": [{"name": "proxy", "image": "registry.example.test/proxy:1"}, manager],
        "volumes": [{"name": "cert", "secret": {"secretName": "cert"}}],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": namespace, "name": name, "labels": labels or {}},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": spec | pod_spec},
        },
    }


def set_image(api, namespace, name, image):
    """As `kubectl set image` would, for the container `manager`."""
    while True:
        found = api.get("Deployment", namespace, name)
        container(found, "manager")["image"] = image
        try:
            return api.update(found)
        except ApiError as error:
            if error.status != 409:  # the operator has just wired it
                raise


def pod(namespace, name, **spec):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"containers": [{"name": "main", "image": "registry.example.test/main:1"}], **spec},
    }


def pod_of(owner, name):
    template = owner["spec"]["template"]
    made = pod(owner["metadata"]["namespace"], name, **template["spec"])
    made["metadata"]["labels"] = template["metadata"]["labels"]
    return made


def container(manifest, name):
    containers = manifest["spec"]["template"]["spec"]["containers"]
    return next((found for found in containers if found["name"] == name), None)


def stateful_set(namespace, name, **pod_spec):
    return deployment(namespace, name, **pod_spec) | {"kind": "StatefulSet"}


def provider_deployment(namespace, name, provider):
    return deployment(namespace, name, labels={"cluster.x-k8s.io/provider": provider})


def mirror_of(source):
    """An empty Secret with the marks of that Secret's mirror, for tests in which no operator runs."""
    namespace, name, uid = (source["metadata"][field] for field in ("namespace", "name", "uid"))
    metadata = {
        "namespace": namespace,
        "name": f"{name}-mirror",
        "labels": {"credhealer.io/is-mirror": "true"},
        "ownerReferences": [{"apiVersion": "v1", "kind": "Secret", "name": name, "uid": uid}],
    }
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
