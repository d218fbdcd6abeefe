# A value that is not listed here fails the install. `make reference` makes a page of these comments.

# `observe` only reports, and gets no right to write a Secret, a Deployment or a control plane.
mode: heal

# Serve only these, which must exist, with Roles and no ClusterRole. Empty means all.
namespaces: []

image:
  # `make release` sets this, and the digest when it pushes.
  repository: credhealer
  # With no digest either, the chart's appVersion.
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# For the operator and its Jobs.
imagePullSecrets: []

consumers:
  clusterAPI:
    # Wire Cluster API's three controllers, which restarts them. Any may be absent.
    enabled: false
    # The ceiling. "1.14" covers its patch releases, and "1.14.2" stops there. Quote it.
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
  # Other layouts and controllers, which `files/presets.yaml` lists. They may overlap.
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
  # Further consumers: `{namespace, name}`, with an optional `container` and `kind: StatefulSet`.
  extra: []
  # Consumers to take the agent out of, likewise. Only `helm template` needs this.
  former: []
  # Report providers that have no agent: `always`, `never`, or `auto`, which does so without `namespaces`.
  findProviders: auto
  # `false` is for wiring that is kept in Git.
  wire: true
  # How long the agent may keep a new pod unready before it is taken out. Allow for the pull.
  wiringTimeoutSeconds: 120

agent:
  # Empty means the operator's. Pin it to upgrade without restarting consumers.
  image:
    repository: ""
    tag: ""
    digest: ""
    pullPolicy: ""
  # In each consumer's namespace. A pod that lists any loses its ServiceAccount's, so list those too.
  imagePullSecrets: []
  # The token files count as memory: a limit of 64Mi holds 2,400, 128Mi 15,000 and 256Mi 32,000.
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 128Mi}
  # For a consumer that may read only these namespaces' Secrets.
  namespaces: []
  # Where consumers see the token files. Installs that share a consumer must agree.
  tokenDir: /var/run/credhealer
  # How long an agent's Lease may go unrenewed before links are taken out.
  timeoutSeconds: 60
  # Serve /metrics on each consumer's pod, which restarts it. A pod that uses the host's network, or is
  # seen to use that port, is wired without.
  metrics:
    enabled: false
    port: 9811
    podMonitor:
      enabled: false
      labels: {}
      interval: 30s

discovery:
  # Also report on other tools' credentials.
  enabled: true
  # Where Kueue runs.
  kueueNamespace: kueue-system

renewalRequests:
  # Ask a late provider for a token, which takes the right to patch control planes.
  enabled: true
  # Make admission policies that hold that right to one annotation, and the right to patch a consumer to its
  # own namespace: `always`, `never`, or `auto`, which does so from Kubernetes 1.30, without `namespaces`.
  admissionPolicy: auto

webhook:
  # Link inside the producers' own writes. Its configuration is cluster-scoped.
  enabled: false
  port: 9443
  # The longest that a write can wait: 1 or 2.
  timeoutSeconds: 2
  # Your own tls.crt and tls.key, for `<full name>-webhook.<namespace>.svc`. Empty has the operator make them.
  certSecretName: ""
  # That certificate's CA, as base64 PEM.
  caBundle: ""
  # Or have it injected, as by `cert-manager.io/inject-ca-from`.
  annotations: {}

issuing:
  # Replace each provider's short-lived token with a ServiceAccount token from its workload cluster. That
  # ServiceAccount has cluster-admin. Read docs/security.md first.
  enabled: false
  # Only for the Clusters that match: text such as `env=prod`, or a LabelSelector. Empty means every Cluster.
  clusterSelector: ""
  # How long a token should last. It is renewed at half of that. A workload cluster may grant less.
  tokenLife: 24h

grants:
  # Serve CredentialGrants, which give tools such as Argo CD their own Secrets. It cannot be used with
  # `namespaces`. Delete every grant before you turn it off, or their tokens run out.
  enabled: false

probing:
  # Try each credential against its server, and report `Reachable`.
  enabled: false
  intervalSeconds: 300
  # Loopback and link-local CIDRs in which a workload cluster may be contacted. Issuing and grants obey it too.
  allow: []

log:
  level: info
  format: json

# The most requests a second that reconciling makes.
qps: 200

replicas: 2
# About how long a dead leader goes unreplaced.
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
  # Claim it even so. Helm also needs `--take-ownership`.
  takeOver: false

rbac:
  # The `view` role may read CredentialHealths and the leader's Lease. Not with `namespaces`.
  aggregateToView: true

serviceAccount:
  create: true
  name: ""
  annotations: {}

revert:
  # Run `credhealer revert` before an uninstall, and after an upgrade that gives something up.
  enabled: true
  # Run it now, which stops the operator, for a tool that runs no pre-delete hook.
  uninstall: false
  # Go ahead even if that locks out the readers of a mirror or of a grant's Secret.
  force: false
  # For thousands of clusters, raise it and Helm's `--timeout`: each takes three requests.
  timeoutSeconds: 280

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: false
  # Peers that may scrape. Empty means any.
  metricsFrom: []
  # Empty means DNS and TCP 443 and 6443, or everything with probing, issuing or grants. In a mesh, add its control plane.
  egress: []

# The requests cover 1,000 clusters. At 10,000, request 350m and 220Mi.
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
# The Jobs take only `nodeAffinity`.
affinity: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}
commonLabels: {}
extraEnv: []
nameOverride: ""
# The full name marks what the install owns. To change it, uninstall first.
fullnameOverride: ""
