# Lets the ServiceAccount that Flux impersonates deploy into `apps`. Apply it to each workload cluster.
apiVersion: v1
kind: Namespace
metadata:
  # The namespace of your Kustomizations and HelmReleases. Run no pods in it, since they would get these rights.
  name: fleet
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flux
  namespace: apps
rules:
  # Helm stores its releases in Secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  # Add the kinds that you deploy.
  - apiGroups: [""]
    resources: [configmaps, services, serviceaccounts]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, update, patch, delete]
  # Flux's health check of a Deployment reads these.
  - apiGroups: ["", apps]
    resources: [pods, replicasets]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flux
  namespace: apps
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: flux
subjects:
  - kind: ServiceAccount
    name: default
    namespace: fleet
