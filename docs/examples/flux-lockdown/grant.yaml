# Takes the place of ../grants/flux.yaml if Flux impersonates a ServiceAccount. Apply it to the management
# cluster. It only lets Flux impersonate `default` in `fleet`, which gets its rights from workload-cluster.yaml.
apiVersion: credhealer.io/v1alpha1
kind: CredentialGrant
metadata:
  name: flux
spec:
  clusters:
    namespaces: [fleet]
  access:
    rules:
      - apiGroups: [""]
        resources: [serviceaccounts]
        # The value of --default-service-account, and of each spec.serviceAccountName.
        resourceNames: [default]
        verbs: [impersonate]
    # The namespace of your Kustomizations and HelmReleases, and not the one that they deploy into.
    namespaces: [fleet]
  secret:
    format: Kubeconfig
    labels:
      # Flux then retries as soon as the Secret changes.
      reconcile.fluxcd.io/watch: Enabled
