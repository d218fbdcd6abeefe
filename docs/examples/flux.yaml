# Replace YOUR_REGISTRY with the registry that `make release` pushed to.
apiVersion: v1
kind: Namespace
metadata:
  name: credhealer
  annotations:
    # The uninstall Job runs in this namespace, so Flux must not delete it.
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: credhealer
  namespace: credhealer
spec:
  interval: 1h
  url: oci://YOUR_REGISTRY/charts/credhealer
  ref:
    tag: 0.4.0
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: credhealer
  namespace: credhealer
spec:
  interval: 1h
  chartRef:
    kind: OCIRepository
    name: credhealer
  values:
    issuing:
      enabled: true
      # Each Cluster with this label gets a cluster-admin ServiceAccount. Leave it out to select all.
      clusterSelector: tokens=issued
    webhook:
      enabled: true
