"""A long `tofu apply` outlives its first token through an export, and does not with a plain kubeconfig."""

import subprocess
import time

from e2e.local.api import Api, ApiError
from e2e.local.process import Process
from e2e.local.wait import wait_for
from e2e.tools import provider_mirror, provider_source, tool

TOKEN_CACHE_SECONDS = 60  # client-go rereads a token file after 50 s, and shows nothing when it does

MODULE = """
terraform {
  required_providers {
    kubernetes = { source = "SOURCE" }
  }
}
variable "kubeconfig" {}
variable "namespace" {}
variable "name" {}

provider "kubernetes" {
  config_path = var.kubeconfig
}
resource "kubernetes_config_map_v1" "early" {
  metadata {
    namespace = var.namespace
    name      = "${var.name}-early"
  }
}
resource "terraform_data" "slow_step" {
  depends_on = [kubernetes_config_map_v1.early]
  provisioner "local-exec" {
    command = "touch waiting; until [ -e ../go-on ]; do sleep 0.5; done"
  }
}
resource "kubernetes_config_map_v1" "late" {
  depends_on = [terraform_data.slow_step]
  metadata {
    namespace = var.namespace
    name      = "${var.name}-late"
  }
}
"""


def test_an_apply_creates_a_resource_after_its_first_token_has_expired(
    plane, api, namespace, provider, export, folder, exported_token, cleanup, tmp_path
):
    def apply(name, kubeconfig):
        module = tmp_path / name
        module.mkdir()
        (module / "main.tf").write_text(MODULE.replace("SOURCE", provider_source("kubernetes")))
        init = [tool("tofu"), "init", "-no-color", f"-plugin-dir={provider_mirror('kubernetes')}"]
        subprocess.run(init, cwd=module, check=True)
        variables = [f"-var=kubeconfig={kubeconfig}", f"-var=namespace={namespace}", f"-var=name={name}"]
        command = [tool("tofu"), "apply", "-auto-approve", "-no-color", *variables]
        running = cleanup.enter_context(Process(command, module / "tofu.log", cwd=module))
        running.wait_for((module / "waiting").exists, "it reached the slow step")
        return running

    prod, plain = provider(), tmp_path / "plain.kubeconfig"
    first_token, with_first_token = prod.token, Api.from_kubeconfig(prod.written)

    def first_token_is_refused():
        try:
            with_first_token.items("ConfigMap", namespace)
        except ApiError as error:
            return error.status == 401

    plain.write_bytes(prod.written)
    export("--follow")
    wait_for(exported_token, "the export")
    healed, control = apply("healed", folder / "kubeconfig"), apply("control", plain)

    prod.rotate()
    plain.write_bytes(prod.written)  # even a plain kubeconfig that is kept fresh is read only once
    wait_for(lambda: exported_token() == prod.token, "the new token")
    reread_by = time.monotonic() + TOKEN_CACHE_SECONDS
    plane.tokens.allow(first_token, lifetime=0)
    wait_for(first_token_is_refused, "the first token to expire")
    wait_for(lambda: time.monotonic() > reread_by, "client-go's cache to lapse")
    (tmp_path / "go-on").touch()

    assert healed.wait() == 0, healed.log
    assert control.wait() == 1
    assert "Unauthorized" in control.log
    created = {found["metadata"]["name"] for found in api.items("ConfigMap", namespace)}
    assert created == {"healed-early", "healed-late", "control-early"}
