terraform {
  required_providers {
    helm = { source = "hashicorp/helm", version = "~> 3.0" }
  }
}

# KUBE_CONFIG_PATH names the management cluster's kubeconfig.
provider "helm" {}

variable "registry" {
  description = "The registry that `make release` pushed to."
  type        = string
}

variable "namespace" {
  type    = string
  default = "credhealer"
}

variable "values" {
  type = any
  default = {
    # Each Cluster with this label gets a cluster-admin ServiceAccount. Leave it out to select all.
    issuing = { enabled = true, clusterSelector = "tokens=issued" }
    webhook = { enabled = true }
  }
}

resource "helm_release" "credhealer" {
  name             = "credhealer"
  namespace        = var.namespace
  create_namespace = true
  repository       = "oci://${var.registry}/charts"
  chart            = "credhealer"
  version          = "0.4.0"
  values           = [yamlencode(var.values)]
}
