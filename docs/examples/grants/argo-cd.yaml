# Registers each production Cluster with Argo CD, for the namespace `apps` only.
apiVersion: credhealer.io/v1alpha1
kind: CredentialGrant
metadata:
  name: argo-cd
spec:
  clusters:
    namespaces: [fleet]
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
    # An ApplicationSet's cluster generator can select by these.
    copyClusterLabels: [env]
