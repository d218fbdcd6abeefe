# Alerts for credhealer: a plain rules file for Prometheus 2.42 or later, which the chart also wraps
# in a PrometheusRule. docs/runbooks.md has a section for each alert.
#
# An alert counts credentials and carries none of their labels, so one outage is one alert. Nor does
# it carry a replica's: with `keep_firing_for`, it outlasts the gap in the series when the leader
# changes. Only `critical` is meant to page. The chart adds metrics.clusterLabels to every grouping of
# a rule on credentials.
groups:
  - name: credhealer-rotation
    # A 15-minute token is overdue with about 3 minutes left, so this group cannot wait for a minute.
    interval: 15s
    rules:
      # It goes on firing after they expire. A token with more than a day left can wait for the morning.
      # An operator that cannot watch Secrets sees no rotations: CredhealerOperatorBlind pages for that.
      - alert: CredhealerRotationOverdue
        expr: |
          count by (owner_kind) (group by (owner_kind, cluster_namespace, secret) (
            credhealer_credential_info
            and on (cluster_namespace, secret)
            credhealer_credential_condition{type="Fresh", status="False", reason="RotationOverdue"}
            unless on (cluster_namespace, secret) credhealer_credential_expiry_timestamp_seconds - time() > 86400
            unless on (job, instance) credhealer_watch_healthy{resource="secrets"} == 0
          ))
        for: 30s
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: Tokens have stopped rotating.
          description: >-
            {{ $value }} token(s) written for {{ or $labels.owner_kind "no known owner" }} were not
            replaced on time. Their clusters cannot be managed once they expire.
          runbook_url: docs/runbooks.md#credhealerrotationoverdue

  - name: credhealer-credentials
    rules:
      # It does not page: CredhealerRotationOverdue or CredhealerCertificateExpiring already has.
      - alert: CredhealerCredentialExpired
        expr: |
          count by (owner_kind) (group by (owner_kind, cluster_namespace, secret) (
            credhealer_credential_info
            and on (cluster_namespace, secret) credhealer_credential_expiry_timestamp_seconds < time()
            unless on (cluster_namespace, secret) credhealer_credential_condition{type="Fresh", reason="Deleting"}
            unless on (job, instance) credhealer_watch_healthy{resource="secrets"} == 0
          ))
        for: 2m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: Credentials have expired.
          description: '{{ $value }} credential(s) written for {{ or $labels.owner_kind "no known owner" }} have expired.'
          runbook_url: docs/runbooks.md#credhealercredentialexpired

      - alert: CredhealerRenewalOverdue
        expr: |
          count by (owner_kind) (group by (owner_kind, cluster_namespace, secret) (
            credhealer_credential_info
            and on (cluster_namespace, secret) (
              credhealer_credential_condition{type="Fresh", status="False", reason="RenewalOverdue"}
              or credhealer_credential_condition{type="Fresh", status="False", reason="RotationOverdue"}
              and on (cluster_namespace, secret) credhealer_credential_expiry_timestamp_seconds - time() > 86400
            )
          ))
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: Long-lived credentials are not being renewed.
          description: >-
            {{ $value }} credential(s) written for {{ or $labels.owner_kind "no known owner" }} are past
            the point in their life at which they should have been renewed.
          runbook_url: docs/runbooks.md#credhealerrenewaloverdue

      # The last 5% of its life, and at most 30 days: 18 days of a year. It goes on firing after the end.
      # Kamaji and HyperShift renew later than that, and Fresh knows it.
      - alert: CredhealerCertificateExpiring
        expr: |
          count by (owner_kind) (group by (owner_kind, cluster_namespace, secret) (
            credhealer_credential_info{auth_type="ClientCertificate"}
            and on (cluster_namespace, secret)
            credhealer_credential_expiry_timestamp_seconds - time() < clamp_max(
              0.05 * (credhealer_credential_expiry_timestamp_seconds - credhealer_credential_issued_timestamp_seconds),
              30 * 86400
            )
            unless on (cluster_namespace, secret) credhealer_credential_condition{type="Fresh", status="True"}
          ))
        for: 1m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: Client certificates are near their end, or past it.
          description: >-
            {{ $value }} client certificate(s) written for {{ or $labels.owner_kind "no known owner" }}
            have less than 5% of their life left.
          runbook_url: docs/runbooks.md#credhealercertificateexpiring

      # The last 10% of its life, and at most 180 days: replacing a CA takes planning.
      - alert: CredhealerCAExpiring
        expr: |
          count(group by (cluster_namespace, secret) (
            credhealer_credential_ca_expiry_timestamp_seconds - time() < clamp_max(
              0.1 * (credhealer_credential_ca_expiry_timestamp_seconds - credhealer_credential_ca_issued_timestamp_seconds),
              180 * 86400
            )
          ))
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: Certificate authorities are near their end, or past it.
          description: '{{ $value }} kubeconfig(s) trust a CA that has less than 10% of its life left.'
          runbook_url: docs/runbooks.md#credhealercaexpiring

      - alert: CredhealerCredentialNotReady
        expr: |
          count by (reason) (group by (reason, cluster_namespace, secret) (
            credhealer_credential_condition{type="Ready", status="False", reason!~"TokenExpired|CertificateExpired"}
          ))
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: Kubeconfigs cannot be used.
          description: '{{ $value }} kubeconfig(s) have the finding {{ $labels.reason }}.'
          runbook_url: docs/runbooks.md#credhealercredentialnotready

      # Three probes at the default interval. A credential that is not Ready has its own alert.
      - alert: CredhealerServerUnreachable
        expr: |
          count by (reason) (group by (reason, cluster_namespace, secret) (
            credhealer_credential_condition{type="Reachable", status="False", reason!="ProbeNotAllowed"}
            unless on (cluster_namespace, secret) credhealer_credential_condition{type="Ready", status="False"}
          ))
        for: 15m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: Servers do not accept kubeconfigs that look valid.
          description: 'The probes of {{ $value }} kubeconfig(s) end in {{ $labels.reason }}.'
          runbook_url: docs/runbooks.md#credhealerserverunreachable

      # A mirror that cannot be written locks its readers out while nothing else is wrong, so it pages.
      - alert: CredhealerMirrorStale
        expr: |
          count by (reason) (group by (reason, cluster_namespace, secret) (
            credhealer_credential_condition{type="Mirrored", status="False", reason="WriteFailed"}
          ))
        for: 1m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: Mirrors cannot be written.
          description: '{{ $value }} mirror(s) no longer follow their source. Their readers fail when the old token expires.'
          runbook_url: docs/runbooks.md#credhealermirrorstale
      - alert: CredhealerMirrorStale
        expr: |
          count by (reason) (group by (reason, cluster_namespace, secret) (
            credhealer_credential_condition{type="Mirrored", status="False", reason!~"WriteFailed|ObserveOnly"}
          ))
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: Mirrors are missing or out of date.
          description: '{{ $value }} mirror(s) do not follow their source: {{ $labels.reason }}.'
          runbook_url: docs/runbooks.md#credhealermirrorstale

  - name: credhealer-healing
    interval: 2m
    rules:
      # Two hours take in hourly tokens. The reasons left out are choices, or have an alert of their own.
      - alert: CredhealerNotReloadable
        expr: |
          count by (reason) (group by (reason, cluster_namespace, secret) (
            credhealer_credential_condition{
              type="Reloadable", status="False", reason!~"OptedOut|ObserveOnly|NotReady|AgentStuck"
            }
            and on (cluster_namespace, secret) changes(credhealer_credential_changes_total{type="TokenOnly"}[2h]) > 0
          ))
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: Tokens rotate, and their consumers must reconnect each time.
          description: '{{ $value }} rotating token(s) cannot be reloaded in place: {{ $labels.reason }}.'
          runbook_url: docs/runbooks.md#credhealernotreloadable

      # A reconnect that just misses the link costs one more token's life, so this waits for longer than that.
      - alert: CredhealerNotReloading
        expr: |
          count(group by (cluster_namespace, secret) (
            credhealer_credential_condition{type="InUse", status="False", reason="NotReloading"}
          ))
        for: 20m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: Consumers do not read the token files of linked clusters.
          description: '{{ $value }} linked kubeconfig(s) still cost a consumer a reconnect at each expiry.'
          runbook_url: docs/runbooks.md#credhealernotreloading

      # Counts the 5-minute spans in which a controller failed a health check on a linked cluster. The
      # first expiry after linking makes one, and a passing outage up to two: four are a pattern.
      # Five hours hold four expiries of an hourly token, and 75 minutes hold the latest.
      - alert: CredhealerStillDisconnecting
        expr: |
          count(group by (cluster_namespace, cluster_name) (
            credhealer_credential_condition{type="Reloadable", status="True", reason="Linked"}
            and on (cluster_namespace, cluster_name) (
              count_over_time((
                capi_cluster_cache_healthchecks_total{status="error"}
                > capi_cluster_cache_healthchecks_total{status="error"} offset 5m
                and on (cluster_namespace, cluster_name)
                credhealer_credential_condition{type="Reloadable", status="True", reason="Linked"}
              )[5h:5m]) >= 4
              and increase(capi_cluster_cache_healthchecks_total{status="error"}[75m]) > 0
            )
          ))
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: Cluster API keeps failing health checks on clusters that are linked.
          description: 'Cluster API has failed health checks again and again on {{ $value }} linked cluster(s).'
          runbook_url: docs/runbooks.md#credhealerstilldisconnecting

  - name: credhealer-operator
    rules:
      - alert: CredhealerAgentStuck
        expr: max by (namespace, job) (credhealer_agents{state="stuck"}) > 0
        for: 2m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: An agent is stuck, so links have been taken out.
          description: '{{ $value }} agent(s) are running but no longer renew their Lease.'
          runbook_url: docs/runbooks.md#credhealeragentstuck

      - alert: CredhealerConsumerUnsupported
        expr: |
          count by (namespace, job) (group by (namespace, job, consumer_namespace, deployment) (
            credhealer_consumer_wired{reason="Unsupported"}
            unless on (job, instance) credhealer_build_info{mode="observe"}
          ))
        for: 2m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: Cluster API is newer than credhealer's ceiling, so nothing is linked.
          description: '{{ $value }} consumer(s) are newer than consumers.clusterAPI.maxVersion.'
          runbook_url: docs/runbooks.md#credhealerconsumerunsupported

      - alert: CredhealerWebhookNotWorking
        expr: max by (namespace, job) (credhealer_webhook_working) == 0
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: The credhealer webhook does not answer.
          description: Secrets that their producers apply or watch are not being linked.
          runbook_url: docs/runbooks.md#credhealerwebhooknotworking

      # The chart narrows this selector to its own install, so that another install cannot mask it.
      - alert: CredhealerOperatorAbsent
        expr: absent(credhealer_leader)
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: No credhealer operator is being scraped.
          description: Nothing is linked, mirrored or reported, and the other credhealer alerts cannot fire.
          runbook_url: docs/runbooks.md#credhealeroperatorabsent

      - alert: CredhealerNoLeader
        expr: max by (namespace, job) (credhealer_leader) == 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: The credhealer operator is running, but no replica leads.
          description: Nothing is linked, mirrored or reported, and the alerts on credentials cannot fire.
          runbook_url: docs/runbooks.md#credhealernoleader

      - alert: CredhealerOperatorBlind
        expr: |
          group by (namespace, job) (
            credhealer_watch_healthy{resource="secrets"} == 0
            and on (job, instance) credhealer_leader == 1
          )
        for: 2m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: The credhealer leader cannot watch Secrets.
          description: Rotations go unseen, so links and mirrors are not kept and the status is out of date.
          runbook_url: docs/runbooks.md#credhealeroperatorblind
      - alert: CredhealerOperatorBlind
        expr: |
          group by (namespace, job, resource) (
            credhealer_watch_healthy == 0
            unless (credhealer_watch_healthy{resource="secrets"} and on (job, instance) credhealer_leader == 1)
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A credhealer replica has lost a watch.
          description: 'A replica cannot list or watch {{ $labels.resource }}.'
          runbook_url: docs/runbooks.md#credhealeroperatorblind
