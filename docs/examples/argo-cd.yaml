# Replace YOUR_REGISTRY with the registry that `make release` pushed to.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: credhealer
  namespace: argocd
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  project: default
  source:
    repoURL: YOUR_REGISTRY/charts
    chart: credhealer
    targetRevision: 0.4.0
    helm:
      valuesObject:
        issuing:
          enabled: true
          # Each Cluster with this label gets a cluster-admin ServiceAccount. Leave it out to select all.
          clusterSelector: tokens=issued
        webhook:
          enabled: true
        revert:
          # To uninstall: set this, sync, wait for the Job credhealer-uninstall, and delete the Application.
          uninstall: false
  destination:
    name: in-cluster
    namespace: credhealer
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
