# What each of consumers.presets names. They were read from each project's manifests.
# `account` is a ServiceAccount that lacks the agent's right to Leases, and is granted it.
rancherTurtles:
  - {namespace: cattle-capi-system, name: capi-controller-manager}
  - {namespace: capi-kubeadm-bootstrap-system, name: capi-kubeadm-bootstrap-controller-manager}
  - {namespace: capi-kubeadm-control-plane-system, name: capi-kubeadm-control-plane-controller-manager}
clusterAPIOperator:
  - {namespace: capi-system, name: capi-controller-manager}
  - {namespace: kubeadm-bootstrap-system, name: capi-kubeadm-bootstrap-controller-manager}
  - {namespace: kubeadm-control-plane-system, name: capi-kubeadm-control-plane-controller-manager}
azure:
  - {namespace: capz-system, name: capz-controller-manager}
vsphere:
  - {namespace: capv-system, name: capv-controller-manager}
docker:
  - {namespace: capd-system, name: capd-controller-manager}
rke2:
  - {namespace: rke2-control-plane-system, name: rke2-control-plane-controller-manager}
k0smotron:
  - {namespace: k0smotron, name: k0smotron-controller-manager}
  - {namespace: k0smotron, name: k0smotron-controller-manager-bootstrap}
  - {namespace: k0smotron, name: k0smotron-controller-manager-control-plane}
  - {namespace: k0smotron, name: k0smotron-controller-manager-infrastructure}
talos:
  - {namespace: cacppt-system, name: cacppt-controller-manager}
sveltos:
  - {namespace: projectsveltos, name: addon-controller, container: controller, account: addon-controller}
