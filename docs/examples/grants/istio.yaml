# Gives Istio a remote Secret for each Cluster, with which it discovers that cluster's endpoints.
# A Cluster's name must be the cluster name that Istio has for it.
apiVersion: credhealer.io/v1alpha1
kind: CredentialGrant
metadata:
  name: istio
spec:
  clusters:
    namespaces: [fleet]
  access:
    # istiod lists Secrets in every remote cluster. Without that right it never syncs the cluster.
    # So this token can read every Secret there, as that of Istio's own reader role can.
    rules:
      - apiGroups: [""]
        resources: [configmaps, endpoints, namespaces, nodes, pods, replicationcontrollers, secrets, services]
        verbs: [get, list, watch]
      - apiGroups: [discovery.k8s.io]
        resources: [endpointslices]
        verbs: [get, list, watch]
      - apiGroups: [apps]
        resources: [replicasets]
        verbs: [get, list, watch]
      - apiGroups: [apiextensions.k8s.io]
        resources: [customresourcedefinitions]
        verbs: [get, list, watch]
      - apiGroups: [networking.istio.io, security.istio.io, telemetry.istio.io, extensions.istio.io]
        resources: ["*"]
        verbs: [get, list, watch]
      - apiGroups: [gateway.networking.k8s.io]
        resources: [gateways]
        verbs: [get, list, watch]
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
