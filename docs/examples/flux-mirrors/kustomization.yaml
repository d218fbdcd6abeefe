# Points each Flux object that has a kubeConfig at that Secret's mirror, and leaves the others alone.
# List this folder under `components` of the kustomization that holds them. Each Secret that they name must
# be a Cluster's or have the label credhealer.io/watch: "true", and must not be a mirror already.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
transformers:
  - |-
    apiVersion: builtin
    kind: SuffixTransformer
    metadata:
      name: credhealer-mirrors
    suffix: -mirror
    fieldSpecs:
      - {group: kustomize.toolkit.fluxcd.io, kind: Kustomization, path: spec/kubeConfig/secretRef/name}
      - {group: helm.toolkit.fluxcd.io, kind: HelmRelease, path: spec/kubeConfig/secretRef/name}
