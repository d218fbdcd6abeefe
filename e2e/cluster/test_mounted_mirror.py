"""A pod that mounts a mirror and reads it once, as cluster-autoscaler does."""

from e2e.cluster import CLIENTS_IMAGE, pods
from e2e.cluster.scene import SHORT_LIFETIME
from e2e.local.wait import wait_for

# kubelet takes up to 15 s here to bring a changed Secret into a volume.
LIFETIME = SHORT_LIFETIME + 30
MIRROR, CONTROL = "/mirror/relative", "/source/value"


def autoscaler(provider):
    volumes = {"mirror": f"{provider.secret_name}-mirror", "source": provider.secret_name}
    container = {
        "name": "client",
        "image": CLIENTS_IMAGE,
        "command": ["/kubeclient", "poll", f"--file={MIRROR}", f"--file={CONTROL}"],
        "volumeMounts": [{"name": name, "mountPath": f"/{name}", "readOnly": True} for name in volumes],
        "securityContext": pods.RESTRICTED_CONTAINER,
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": provider.namespace, "name": "autoscaler"},
        "spec": {
            "securityContext": pods.RESTRICTED_POD,
            "containers": [container],
            "volumes": [{"name": name, "secret": {"secretName": secret}} for name, secret in volumes.items()],
        },
    }


def test_a_mounted_mirror_outlives_the_token_that_locks_out_a_mounted_source(api, scene):
    namespace = scene.namespace("fleet")
    release = scene.install([namespace])
    provider = scene.provider(
        namespace, "prod", "gcp", LIFETIME, annotations={"credhealer.io/mirror": "true"}
    )
    provider.wait_for_condition("Mirrored", "Current")
    rotating = scene.keep_rotating(provider)
    pod = api.create(autoscaler(provider))
    wait_for(lambda: pods.is_ready(api.get("Pod", namespace, "autoscaler")), "the pod", pods.ROLLOUT)

    def latest():
        return {
            report["source"]: report for report in pods.json_lines(pods.log(api, pod, "client", tailLines=20))
        }

    # For longer than the server remembers a success, so the mirror's first token is certainly dead too.
    wait_for(lambda: latest().get(CONTROL, {}).get("unauthorized", 0) >= 12, "an expiry", 3 * LIFETIME)
    mirror, control = latest()[MIRROR], latest()[CONTROL]
    assert control["status"] == 401
    assert 0 < control["ok"] < mirror["ok"]
    assert (mirror["unauthorized"], mirror["connects"]) == (0, 1)
    release.assert_rights_suffice()

    rotating.close()
    api.delete("Secret", namespace, provider.secret_name)
    wait_for(lambda: not api.find("Secret", namespace, f"{provider.secret_name}-mirror"), "the mirror to go")
