# For a cluster-autoscaler that runs in the management cluster, one for each Cluster. For the Cluster
# `prod`, mount the Secret `prod-autoscaler` at /mnt/kubeconfig, without subPath, and pass:
#   --cloud-provider=clusterapi
#   --kubeconfig=/mnt/kubeconfig/relative
#   --clusterapi-cloud-config-authoritative
#   --node-group-auto-discovery=clusterapi:namespace=fleet,clusterName=prod
# Without that last flag it manages the machines of every cluster, and can delete them.
apiVersion: credhealer.io/v1alpha1
kind: CredentialGrant
metadata:
  name: autoscaler
spec:
  clusters:
    namespaces: [fleet]
  access:
    rules:
      - apiGroups: [""]
        resources:
          [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, services]
        verbs: [get, list, watch]
      - apiGroups: [apps]
        resources: [daemonsets, replicasets, statefulsets]
        verbs: [get, list, watch]
      - apiGroups: [batch]
        resources: [jobs]
        verbs: [get, list, watch]
      - apiGroups: [policy]
        resources: [poddisruptionbudgets]
        verbs: [list, watch]
      - apiGroups: [storage.k8s.io]
        resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
        verbs: [get, list, watch]
      - apiGroups: [resource.k8s.io]
        resources: [deviceclasses, resourceclaims, resourceslices]
        verbs: [get, list, watch]
      # It taints and drains the nodes that it removes.
      - apiGroups: [""]
        resources: [nodes]
        verbs: [update, patch]
      - apiGroups: [""]
        resources: [pods/eviction, events, configmaps]
        verbs: [create]
      - apiGroups: [""]
        resources: [events]
        verbs: [patch]
      # Its status, and its leader election.
      - apiGroups: [""]
        resources: [configmaps]
        resourceNames: [cluster-autoscaler-status]
        verbs: [get, update, delete]
      - apiGroups: [coordination.k8s.io]
        resources: [leases]
        verbs: [create]
      - apiGroups: [coordination.k8s.io]
        resources: [leases]
        resourceNames: [cluster-autoscaler]
        verbs: [get, update]
  secret:
    format: Kubeconfig
    tokenFileKeys: true
