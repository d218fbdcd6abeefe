# Lets Flux deploy into the namespace `apps` of each Cluster. For the Cluster `prod`, a Kustomization or a
# HelmRelease in `fleet` then sets spec.kubeConfig.secretRef.name to `prod-flux`.
apiVersion: credhealer.io/v1alpha1
kind: CredentialGrant
metadata:
  name: flux
spec:
  clusters:
    namespaces: [fleet]
  access:
    # Add the kinds that you deploy. Helm also needs Secrets, in which it stores its releases.
    rules:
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
