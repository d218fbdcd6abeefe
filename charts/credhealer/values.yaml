# docs/values.md explains each value. A value that is not listed here fails the install.

# heal links Secrets and wires consumers. observe only reports, and may write neither.
mode: heal

# Serve only these namespaces, with Roles and no ClusterRole. Empty means all.
namespaces: []

image:
  # No image is published: build one from the Dockerfile, and push or load it.
  repository: credhealer
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., which pins the image whatever its tag points to.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The Deployments and StatefulSets that get the agent. Adding or removing the agent restarts their pods.
consumers:
  clusterAPI:
    enabled: false
    # Nothing is linked while a wired Cluster API is newer. "1.14" covers its patch releases; "1.14.2" stops there.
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
  # Other layouts of Cluster API, and other controllers: docs/consumers.md lists what each names.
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
  # Further consumers, as {namespace, name}, and optionally a container and `kind: StatefulSet`.
  extra: []
  # Consumers to take the agent out of, as {namespace, name, kind}. `helm upgrade` finds them by itself;
  # this is for tools that render the chart with `helm template`.
  former: []
  # Report the providers that have no agent, which takes the right to list all Deployments:
  # always, never, or auto, which does so if `namespaces` is empty.
  findProviders: auto
  # false leaves the consumers alone, for wiring that is kept in Git.
  wire: true
  # How long the agent may keep a new pod unready before it is taken out again.
  wiringTimeoutSeconds: 120

agent:
  # Empty means the operator's image. Pin it to upgrade the operator without restarting consumers.
  image:
    repository: ""
    tag: ""
    digest: ""
    pullPolicy: ""
  # These must exist in each consumer's namespace.
  imagePullSecrets: []
  # The token files count towards the memory, so the limit sets how many fit: 128Mi holds about 15,000.
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 128Mi}
  # Only for a consumer that may not read the Secrets of all namespaces.
  namespaces: []
  tokenDir: /var/run/credhealer
  # How long an agent's Lease may go unrenewed before links are taken out.
  timeoutSeconds: 60
  # Has each wired agent serve /metrics on its pod, at a port named credhealer. Changing it restarts the consumers.
  metrics:
    enabled: false
    port: 9811
    podMonitor:
      enabled: false
      labels: {}
      interval: 30s

# Also reports on other tools' cluster credentials, such as Argo CD's, and never writes them.
discovery:
  enabled: true
  # Where Kueue runs, since its MultiKueueClusters name their Secrets without a namespace.
  kueueNamespace: kueue-system

# When a token is getting late, annotates the control plane that owns its Secret, so that the provider renews it.
renewalRequests:
  enabled: true
  # A ValidatingAdmissionPolicy holds the operator to that one annotation: always, never, or auto,
  # which makes one if the cluster has the kind and `namespaces` is empty.
  admissionPolicy: auto

# Links Clusters' Secrets inside their producers' own writes: for producers that apply or watch them.
webhook:
  enabled: false
  port: 9443
  # The longest that a write can wait for it: 1 or 2.
  timeoutSeconds: 2
  # A Secret with tls.crt and tls.key. Empty has the operator make its own certificate and keep the caBundle.
  certSecretName: ""
  # For that Secret: its CA as base64 PEM, or annotations that have something inject it.
  caBundle: ""
  annotations: {}

# Sends one authenticated request to the server that each kubeconfig names.
probing:
  enabled: false
  intervalSeconds: 300
  # Loopback and link-local ranges (CIDRs) that may be dialled all the same.
  allow: []

log:
  level: info
  format: json

# Requests a second to the API server, at most.
qps: 200

replicas: 2
leaseDurationSeconds: 15

metrics:
  port: 8080
  clusterLabels: []
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
    # Where your copy of docs/runbooks.md is served.
    runbookURL: ""
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

crds:
  # The CRD is installed and upgraded unless something else already owns it. It is never deleted.
  install: true
  # Claim a CRD that something else installed. Helm also needs --take-ownership.
  takeOver: false

rbac:
  # Lets the built-in view, edit and admin roles read CredentialHealths and the leader's Lease. Not with `namespaces`.
  aggregateToView: true

serviceAccount:
  create: true
  name: ""
  annotations: {}

# The Jobs that run `credhealer revert`: before an uninstall, and after an upgrade that narrows the scope.
revert:
  enabled: true
  uninstall: false
  # Below Helm's own 5 minutes, so that the Job's failure is what gets reported.
  timeoutSeconds: 280

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: false
  # Who may scrape, as NetworkPolicy peers. Empty means anyone.
  metricsFrom: []
  # NetworkPolicy rules. Empty means DNS and TCP 443 and 6443, or everything when probing.
  egress: []

# The requests cover 1,000 clusters, and the limit is twice the target at 10,000: see docs/performance.md.
resources:
  requests: {cpu: 45m, memory: 128Mi}
  limits: {memory: 440Mi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Empty spreads the replicas over nodes and zones where it can.
topologySpreadConstraints: []
affinity: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}
commonLabels: {}
extraEnv: []
nameOverride: ""
fullnameOverride: ""
