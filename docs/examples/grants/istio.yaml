# Gives Istio a remote Secret for each Cluster, with which it discovers that cluster's endpoints.
# A Cluster's name must be the cluster name that Istio has for it.
# Istio 1.30 needs patch 4 or later: earlier ones can lose a cluster's endpoints when its token is replaced.
apiVersion: credhealer.io/v1alpha1
kind: CredentialGrant
metadata:
  name: istio
spec:
  clusters:
    namespaces: [fleet]
  # istiod can miss a new token until it is restarted. So replace the token rarely, and use the type that
  # credhealer keeps, and reports, for as long as it is in use.
  tokenType: SecretBased
  tokenLife: 90d
  access:
    rules:
      # istiod does not sync a cluster until it has listed all of these.
      # Listing Secrets returns their contents, so this token can read every Secret in the cluster.
      - apiGroups: [""]
        resources: [configmaps, namespaces, nodes, pods, secrets, services]
        verbs: [list, watch]
      - apiGroups: [discovery.k8s.io]
        resources: [endpointslices]
        verbs: [list, watch]
      - apiGroups: [apiextensions.k8s.io]
        resources: [customresourcedefinitions]
        verbs: [list, watch]
      # It also lists these, if the cluster has their CRDs.
      - apiGroups: [networking.istio.io]
        resources: [workloadentries]
        verbs: [list, watch]
      - apiGroups: [gateway.networking.k8s.io]
        resources: [gateways]
        verbs: [list, watch]
      # With these, it checks who a proxy from that cluster is, and which Secrets the proxy may have.
      - apiGroups: [authentication.k8s.io]
        resources: [tokenreviews]
        verbs: [create]
      - apiGroups: [authorization.k8s.io]
        resources: [subjectaccessreviews]
        verbs: [create]
  secret:
    format: Kubeconfig
    namespace: istio-system
    name: istio-remote-secret-{cluster}
    key: "{cluster}"
    labels:
      istio/multiCluster: "true"
