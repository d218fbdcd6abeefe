# A value that is not listed here fails the install. `make reference` makes a page of these comments.

# `heal` or `observe`. In `observe` mode credhealer only reports, and gets no permission to write a Secret, a
# Deployment or a control plane. `credhealer check -A` prints the values that fit your cluster.
mode: heal

# Work only in these namespaces, which must exist. The chart then creates Roles and no ClusterRole. Empty means
# all namespaces.
namespaces: []

image:
  # `make release` sets this, and the digest when it pushes.
  repository: credhealer
  # If both the tag and the digest are empty, the chart's appVersion is used.
  tag: ""
  # If set, it is used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
# For the operator and its Jobs.
imagePullSecrets: []

consumers:
  clusterAPI:
    # Heal Cluster API with token files. credhealer adds its agent, a sidecar that keeps each current token in a
    # file, to Cluster API's three controllers, which restarts them once. It then links each kubeconfig that has
    # a short-lived token, which means that it adds a `tokenFile` entry for that file. A controller that gets
    # the agent is called a consumer. Any that is not installed is skipped. Newer releases of Cluster API refuse
    # a token file, so prefer `issuing.enabled`.
    enabled: false
    # credhealer links kubeconfigs only for the releases of Cluster API that are known to accept a link. This
    # value can lower that limit, and never raises it. "1.13" excludes every later line, and "1.14.2" every later
    # patch release too. Quote the value.
    maxVersion: "1.14"
    core:
      enabled: true
      namespace: capi-system
      name: capi-controller-manager
    kubeadmBootstrap:
      enabled: true
      namespace: capi-kubeadm-bootstrap-system
      name: capi-kubeadm-bootstrap-controller-manager
    kubeadmControlPlane:
      enabled: true
      namespace: capi-kubeadm-control-plane-system
      name: capi-kubeadm-control-plane-controller-manager
  # Add the agent to other controllers, or to a Cluster API that is installed in other namespaces.
  # `files/presets.yaml` lists the workloads of each preset. Presets may overlap.
  presets:
    rancherTurtles: false
    clusterAPIOperator: false
    azure: false
    vsphere: false
    docker: false
    rke2: false
    k0smotron: false
    talos: false
    sveltos: false
  # More workloads to add the agent to: `{namespace, name}`, with an optional `container` and `kind:
  # StatefulSet`.
  extra: []
  # Workloads to remove the agent from, in the same form as `extra`. You need this only with `helm template`.
  former: []
  # Look for Cluster API's controllers in all namespaces, to read their versions and to report those that have no
  # agent: `always`, `never` or `auto`. `auto` looks unless `namespaces` is set. If credhealer may not look, it
  # links a Cluster's kubeconfig only when Cluster API's core controller is named as a consumer.
  findProviders: auto
  # Whether the operator adds the agent to the consumers. Set it to `false` if you keep that patch in Git
  # yourself. `credhealer wiring` prints the patch.
  wire: true
  # If the agent keeps a new pod unready for this long, the operator removes the agent again. Allow time for the
  # image pull.
  wiringTimeoutSeconds: 120

agent:
  # The agent's image. Empty means the operator's image. Pin it to upgrade the operator without restarting
  # consumers.
  image:
    repository: ""
    tag: ""
    digest: ""
    pullPolicy: ""
  # Pull Secrets for the agent's image, which must exist in each consumer's namespace. A pod that lists any no
  # longer inherits those of its ServiceAccount, so list those too.
  imagePullSecrets: []
  # The token files count toward the agent's memory. A limit of 64Mi holds 2,400 files, 128Mi holds 15,000 and
  # 256Mi holds 32,000.
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 128Mi}
  # Limit the agent to these namespaces, if its consumer may read Secrets only there. Empty means no such limit.
  namespaces: []
  # The directory in which consumers see the token files. Installs that share a consumer must use the same one.
  tokenDir: /var/run/credhealer
  # If an agent does not renew its Lease for this long, the operator removes the links from the kubeconfigs.
  timeoutSeconds: 60
  # Have the agent serve /metrics on each consumer's pod. Changing this restarts those pods. A pod that uses the
  # host's network, or is seen to use that port, gets the agent without metrics.
  metrics:
    enabled: false
    port: 9811
    podMonitor:
      enabled: false
      labels: {}
      interval: 30s

discovery:
  # Also report on the cluster credentials of other tools, such as Argo CD and Istio.
  enabled: true
  # Where Kueue runs.
  kueueNamespace: kueue-system

renewalRequests:
  # When a provider is late with a new token, ask for one by annotating the control plane. This needs permission
  # to patch control planes.
  enabled: true
  # Install admission policies that limit that permission to the one annotation, and limit the permission to
  # patch a consumer to its own namespace: `always`, `never` or `auto`. `auto` installs them on Kubernetes 1.30
  # or later, unless `namespaces` is set.
  admissionPolicy: auto

webhook:
  # Run a mutating webhook that adds the link or the issued token while the provider writes the Secret. Turn it
  # on with `issuing.enabled`. A link needs it if the provider uses server-side apply, or undoes other edits. Its
  # configuration is cluster-scoped.
  enabled: false
  port: 9443
  # The longest that the webhook can delay a write: 1 or 2.
  timeoutSeconds: 2
  # A Secret with your own tls.crt and tls.key, for `<full name>-webhook.<namespace>.svc`. If it is empty, the
  # operator creates its own certificate.
  certSecretName: ""
  # That certificate's CA, as base64 PEM. Leave it empty if the CA is injected.
  caBundle: ""
  # Annotations for the webhook configuration, such as `cert-manager.io/inject-ca-from` to have the CA injected.
  # With `namespaces`, the chart adds `admissions.enforcer/disabled` and AKS's exclusions, unless you set that here.
  annotations: {}

issuing:
  # Replace each provider's short-lived token with a ServiceAccount token from its workload cluster. That
  # ServiceAccount has cluster-admin. Read docs/security.md first, and set `webhook.enabled` too.
  enabled: false
  # Only for the Clusters that match: text such as `env=prod`, or a LabelSelector. Empty means every Cluster.
  clusterSelector: ""
  # How long an issued token should last. credhealer renews it halfway through. A workload cluster may grant
  # less.
  tokenLife: 24h
  # `TimeBound` or `SecretBased`. A time-bound token ends by itself, and EKS grants it at most 24 hours. A
  # Secret-based token has no such cap, and ends only when credhealer deletes its Secret in the workload cluster.
  # So it keeps working while the operator is down, and so does a leaked one. Read docs/security.md first.
  tokenType: TimeBound

grants:
  # Reconcile CredentialGrants, which give tools such as Argo CD their own Secrets. It cannot be used with
  # `namespaces`. Turning it off revokes every grant's tokens and deletes their ServiceAccounts, which locks out
  # the tools that use them. Their Secrets are kept.
  enabled: false

selfRenewal:
  # Renew the credential in each Secret that is labelled `credhealer.io/renew=true`. credhealer uses that
  # credential to get its successor from the workload cluster, and writes the successor into the same Secret. It
  # needs no Cluster API. Turning it off leaves each Secret with its present credential, which nothing then renews.
  enabled: false
  # The life of a Secret-based token, which credhealer renews halfway through. A token that replaces a client
  # certificate gets this life too, or a longer one if it needs that to outlast the certificate. The successor of
  # a time-bound token has that token's own life.
  tokenLife: 90d

accounts:
  # The namespace in each workload cluster that holds credhealer's ServiceAccounts: those of issued tokens, of
  # grants, and of the tokens that self-renewal gets in exchange for certificates. Change it if your platform
  # protects kube-system. The operator creates the namespace if it is missing, and moves the accounts of issued
  # tokens and grants there without a gap. Whoever administers that namespace can use those accounts.
  namespace: kube-system

probing:
  # Try each credential against its server, and report `Reachable`.
  enabled: false
  # The time between probes of one credential. While probing is on, it is also an upper bound on the time between
  # checks of a grant's rights.
  intervalSeconds: 300
  # Loopback and link-local CIDRs in which a workload cluster may be contacted. Issuing, grants and self-renewal
  # obey it too.
  allow: []

log:
  level: info
  format: json

# The most requests per second that the operator sends to the API server while reconciling.
qps: 200

replicas: 2
# Roughly how long it takes a standby replica to take over from a leader that has died.
leaseDurationSeconds: 15

metrics:
  # Serves /metrics, /healthz and /readyz.
  port: 8080
  # Labels of Clusters to copy onto their series and alerts.
  clusterLabels: []
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  # `runbookURL` is where your copy of docs/runbooks.md is served.
  prometheusRule:
    enabled: false
    labels: {}
    runbookURL: ""
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

crds:
  # Install and upgrade the CRD, unless something else owns it. It is never deleted.
  install: true
  # Take over the CRD even if something else owns it. Helm also needs `--take-ownership`.
  takeOver: false

rbac:
  # Let the built-in `view` role read CredentialHealths and the leader's Lease. It does not apply if
  # `namespaces` is set.
  aggregateToView: true

serviceAccount:
  create: true
  name: ""
  annotations: {}

revert:
  # Run `credhealer revert`, which undoes credhealer's changes, before an uninstall, and after an upgrade that
  # turns a feature off or narrows its scope.
  enabled: true
  # Run the uninstall Job now, which stops the operator. Use this with a deployment tool that does not run
  # pre-delete hooks.
  uninstall: false
  # Revert even if that locks out the readers of a mirror (credhealer's copy of a Secret) or of a grant's
  # Secret.
  force: false
  # With issued tokens, the revert waits about 3 minutes for providers and clients. For thousands of clusters,
  # raise this and Helm's `--timeout`.
  timeoutSeconds: 280

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: false
  # Peers that may scrape. Empty means any.
  metricsFrom: []
  # Empty means DNS and TCP 443 and 6443, or everything with probing, issuing, grants or self-renewal. In a mesh,
  # add its control plane.
  egress: []

# The requests cover 1,000 clusters. At 10,000, request 350m and 240Mi.
resources:
  requests: {cpu: 45m, memory: 128Mi}
  limits: {memory: 440Mi}

# Set the ids to null where the platform assigns them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Empty spreads the replicas over nodes and zones.
topologySpreadConstraints: []
# The chart's Jobs use only the `nodeAffinity` part.
affinity: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}
commonLabels: {}
extraEnv: []
nameOverride: ""
# credhealer marks what an install owns with its full name, so uninstall before you change it.
fullnameOverride: ""
