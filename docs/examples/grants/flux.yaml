# Lets Flux deploy into the namespace `apps` of each Cluster. For the Cluster `prod`, a Kustomization or a
# HelmRelease in `fleet` then sets spec.kubeConfig.secretRef.name to `prod-flux`. A new HelmRelease also sets
# spec.targetNamespace and spec.storageNamespace to `apps`. For an existing one, add its namespaces below
# instead, since Flux reinstalls a release when those fields change.
# If Flux has --default-service-account, or its objects set spec.serviceAccountName, use ../flux-lockdown.
apiVersion: credhealer.io/v1alpha1
kind: CredentialGrant
metadata:
  name: flux
spec:
  clusters:
    namespaces: [fleet]
  access:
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
    namespaces: [apps]
  secret:
    format: Kubeconfig
    labels:
      # Flux then retries as soon as the Secret changes.
      reconcile.fluxcd.io/watch: Enabled
