# Registers each production cluster that Crossplane has made with Argo CD, for the namespace `apps` only.
# It needs no Cluster API. Crossplane goes on rotating its own Secret, and credhealer never writes that one.
apiVersion: credhealer.io/v1alpha1
kind: CredentialGrant
metadata:
  name: from-secrets
spec:
  # Label each connection Secret that is to be a source. It must hold an administrator's kubeconfig.
  # The cluster gets the Secret's name without `-kubeconfig`, or that in its annotation
  # credhealer.io/cluster-name.
  secrets:
    namespaces: [crossplane]
    selector:
      matchLabels: {env: prod}
  access:
    # Argo CD lists every kind of object in the namespaces that it manages.
    rules:
      - apiGroups: ["*"]
        resources: ["*"]
        verbs: ["*"]
    # Leave this out if Argo CD deploys CRDs, namespaces or other cluster-scoped objects.
    namespaces: [apps]
  secret:
    format: ArgoCD
    namespace: argocd
    # These come from the source Secret. An ApplicationSet's cluster generator can select by them.
    copyClusterLabels: [env]
