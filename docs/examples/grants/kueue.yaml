# Lets MultiKueue dispatch Jobs to each Cluster. For the Cluster `prod`, a MultiKueueCluster then sets
# spec.clusterSource.kubeConfig.location to `prod-kueue`.
apiVersion: credhealer.io/v1alpha1
kind: CredentialGrant
metadata:
  name: kueue
spec:
  clusters:
    namespaces: [fleet]
  access:
    # Kueue watches all namespaces at once, so these rights cannot be limited to some.
    rules:
      - apiGroups: [kueue.x-k8s.io]
        resources: [workloads]
        verbs: [get, list, watch, create, update, delete]
      - apiGroups: [kueue.x-k8s.io]
        resources: [workloads/status]
        verbs: [update, patch]
      # Add a rule like this for each other kind in the manager's `integrations.frameworks`.
      # A Job can mount any Secret and use any ServiceAccount of its namespace, even in kube-system.
      - apiGroups: [batch]
        resources: [jobs]
        verbs: [get, list, watch, create, patch, delete]
  secret:
    format: Kubeconfig
    # Kueue reads only this key, and only in the namespace in which it runs.
    namespace: kueue-system
    key: kubeconfig
