# Alerts for credhealer: a plain rules file for Prometheus 2.42 or later, which the chart also wraps
# in a PrometheusRule. docs/runbooks.md has a section for each alert.
#
# There is one alert for each credential, labelled with cluster_namespace, cluster_name and secret.
# alertmanager.yaml groups them, so that a wide outage is one notification. An alert carries no label of a
# replica, so with `keep_firing_for` it outlasts a change of leader. Only `critical` is meant to page.
# The chart adds metrics.clusterLabels to the grouping of every rule on credentials.
groups:
  - name: credhealer-rotation
    # A 15-minute token is overdue with about 3 minutes left, so this group cannot wait for a minute.
    interval: 15s
    rules:
      # It goes on firing after they expire. A token with more than a day left can wait for the morning.
      # So can a JWT with no expiry, such as a Secret-based token, which works until it is deleted.
      # An operator that cannot watch Secrets sees no rotations: CredhealerOperatorBlind pages for that.
      - alert: CredhealerRotationOverdue
        expr: |
          group by (cluster_namespace, cluster_name, secret, owner_kind) (
            credhealer_credential_info
            and on (cluster_namespace, secret)
            credhealer_credential_condition{type="Fresh", status="False", reason="RotationOverdue"}
            unless on (cluster_namespace, secret) credhealer_credential_expiry_timestamp_seconds - time() > 86400
            unless on (cluster_namespace, secret) (
              credhealer_credential_info{auth_type="JWT"}
              unless on (cluster_namespace, secret) credhealer_credential_expiry_timestamp_seconds
            )
            unless on (job, instance) credhealer_watch_healthy{resource="secrets"} == 0
          )
        for: 30s
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: A token has stopped rotating.
          description: >-
            The token in {{ $labels.cluster_namespace }}/{{ $labels.secret }}, written for
            {{ or $labels.owner_kind "no known owner" }}, was not replaced on time. The cluster cannot be managed
            once it expires.
          runbook_url: docs/runbooks.md#credhealerrotationoverdue

      # Cluster API reports a lost connection about 70 s late, and a renewal request then has 2 minutes to help.
      - alert: CredhealerClusterDisconnected
        expr: |
          group by (cluster_namespace, cluster_name, secret) (
            credhealer_credential_condition{type="Connected", status="False", reason="CredentialSuspected"}
            unless on (cluster_namespace, secret) credhealer_credential_condition{type="Fresh", reason="Paused"}
          )
        for: 2m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: Cluster API is locked out of a cluster.
          description: >-
            Cluster API cannot connect to {{ $labels.cluster_namespace }}/{{ $labels.cluster_name }}, and the
            credential in {{ $labels.secret }} is the likely cause.
          runbook_url: docs/runbooks.md#credhealerclusterdisconnected

  - name: credhealer-credentials
    rules:
      - alert: CredhealerClusterDisconnected
        expr: |
          group by (cluster_namespace, cluster_name, secret) (
            credhealer_credential_condition{type="Connected", status="False", reason!="CredentialSuspected"}
          )
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: Cluster API cannot connect to a cluster.
          description: >-
            Cluster API cannot connect to {{ $labels.cluster_namespace }}/{{ $labels.cluster_name }}. Nothing
            shows that the credential is the cause.
          runbook_url: docs/runbooks.md#credhealerclusterdisconnected

      # It does not page: CredhealerRotationOverdue or CredhealerCertificateExpiring already has.
      - alert: CredhealerCredentialExpired
        expr: |
          group by (cluster_namespace, cluster_name, secret, owner_kind) (
            credhealer_credential_info
            and on (cluster_namespace, secret) credhealer_credential_expiry_timestamp_seconds < time()
            unless on (cluster_namespace, secret) credhealer_credential_condition{type="Fresh", reason=~"Deleting|Hibernated"}
            unless on (cluster_namespace, secret) credhealer_credential_condition{type="Ready", reason="GrantEnded"}
            unless on (job, instance) credhealer_watch_healthy{resource="secrets"} == 0
          )
        for: 2m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: A credential has expired.
          description: >-
            The credential in {{ $labels.cluster_namespace }}/{{ $labels.secret }}, written for
            {{ or $labels.owner_kind "no known owner" }}, has expired.
          runbook_url: docs/runbooks.md#credhealercredentialexpired

      - alert: CredhealerRenewalOverdue
        expr: |
          group by (cluster_namespace, cluster_name, secret, owner_kind) (
            credhealer_credential_info
            and on (cluster_namespace, secret) (
              credhealer_credential_condition{type="Fresh", status="False", reason="RenewalOverdue"}
              or credhealer_credential_condition{type="Fresh", status="False", reason="RotationOverdue"}
              and on (cluster_namespace, secret) (
                credhealer_credential_expiry_timestamp_seconds - time() > 86400
                or credhealer_credential_info{auth_type="JWT"}
                unless on (cluster_namespace, secret) credhealer_credential_expiry_timestamp_seconds
              )
            )
          )
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: A long-lived credential is not being renewed.
          description: >-
            The credential in {{ $labels.cluster_namespace }}/{{ $labels.secret }}, written for
            {{ or $labels.owner_kind "no known owner" }}, should have been renewed by now.
          runbook_url: docs/runbooks.md#credhealerrenewaloverdue

      # The last 5% of its life, and at most 30 days: 18 days of a year. It goes on firing after the end.
      # Kamaji and HyperShift renew later than that, and Fresh knows it.
      - alert: CredhealerCertificateExpiring
        expr: |
          group by (cluster_namespace, cluster_name, secret, owner_kind) (
            credhealer_credential_info{auth_type="ClientCertificate"}
            and on (cluster_namespace, secret)
            credhealer_credential_expiry_timestamp_seconds - time() < clamp_max(
              0.05 * (credhealer_credential_expiry_timestamp_seconds - credhealer_credential_issued_timestamp_seconds),
              30 * 86400
            )
            unless on (cluster_namespace, secret) credhealer_credential_condition{type="Fresh", reason=~"OnTime|Hibernated"}
          )
        for: 1m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: A client certificate is about to expire, or has expired.
          description: >-
            The client certificate in {{ $labels.cluster_namespace }}/{{ $labels.secret }}, written for
            {{ or $labels.owner_kind "no known owner" }}, has less than 5% of its life left.
          runbook_url: docs/runbooks.md#credhealercertificateexpiring

      # The last 10% of its life, and at most 180 days: replacing a CA takes planning.
      - alert: CredhealerCAExpiring
        expr: |
          group by (cluster_namespace, cluster_name, secret) (
            credhealer_credential_ca_expiry_timestamp_seconds - time() < clamp_max(
              0.1 * (credhealer_credential_ca_expiry_timestamp_seconds - credhealer_credential_ca_issued_timestamp_seconds),
              180 * 86400
            )
          )
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: A certificate authority is about to expire, or has expired.
          description: >-
            The kubeconfig in {{ $labels.cluster_namespace }}/{{ $labels.secret }} trusts a CA that has less than
            10% of its life left.
          runbook_url: docs/runbooks.md#credhealercaexpiring

      - alert: CredhealerCredentialNotReady
        expr: |
          group by (cluster_namespace, cluster_name, secret, reason) (
            credhealer_credential_condition{type="Ready", status="False", reason!~"TokenExpired|CertificateExpired"}
          )
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: A kubeconfig cannot be used.
          description: >-
            The kubeconfig in {{ $labels.cluster_namespace }}/{{ $labels.secret }} has the error
            {{ $labels.reason }}.
          runbook_url: docs/runbooks.md#credhealercredentialnotready

      # Three probes at the default interval. A credential that is not Ready has its own alert.
      - alert: CredhealerServerUnreachable
        expr: |
          group by (cluster_namespace, cluster_name, secret, reason) (
            credhealer_credential_condition{type="Reachable", status="False", reason!="ProbeNotAllowed"}
            unless on (cluster_namespace, secret) credhealer_credential_condition{type="Ready", status="False"}
          )
        for: 15m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: A server does not accept a kubeconfig that looks valid.
          description: >-
            Probing with {{ $labels.cluster_namespace }}/{{ $labels.secret }} fails with {{ $labels.reason }}.
          runbook_url: docs/runbooks.md#credhealerserverunreachable

      # The probe judges how much of its life the certificate has left, so this needs probing.
      - alert: CredhealerServerCertificateExpiring
        expr: |
          group by (cluster_namespace, cluster_name, secret) (
            credhealer_credential_condition{type="Reachable", reason="ServerCertificateExpiring"}
          )
        for: 15m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: An API server's own certificate is about to expire.
          description: >-
            The server in {{ $labels.cluster_namespace }}/{{ $labels.secret }} has a certificate with less than
            10% of its life left.
          runbook_url: docs/runbooks.md#credhealerservercertificateexpiring

      # A mirror that cannot be written locks its readers out while nothing else is wrong, so it pages.
      - alert: CredhealerMirrorStale
        expr: |
          group by (cluster_namespace, cluster_name, secret, reason) (
            credhealer_credential_condition{type="Mirrored", status="False", reason="WriteFailed"}
          )
        for: 1m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: A mirror (credhealer's copy of a kubeconfig Secret) cannot be written.
          description: >-
            The mirror of {{ $labels.cluster_namespace }}/{{ $labels.secret }} is no longer updated from that
            Secret. Whatever reads the mirror will fail when the old token expires.
          runbook_url: docs/runbooks.md#credhealermirrorstale
      - alert: CredhealerMirrorStale
        expr: |
          group by (cluster_namespace, cluster_name, secret, reason) (
            credhealer_credential_condition{type="Mirrored", status="False", reason!~"WriteFailed|ObserveOnly"}
          )
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: A mirror (credhealer's copy of a kubeconfig Secret) is missing or out of date.
          description: >-
            The mirror of {{ $labels.cluster_namespace }}/{{ $labels.secret }} is not kept up to date, for the reason
            {{ $labels.reason }}.
          runbook_url: docs/runbooks.md#credhealermirrorstale

  - name: credhealer-healing
    interval: 2m
    rules:
      # With the default life, the issued token has 11 hours left when this fires. The reasons left out are
      # facts about a kubeconfig, and CredhealerNotReloadable fires if they do any harm.
      - alert: CredhealerIssuingFails
        expr: |
          group by (cluster_namespace, cluster_name, secret, reason) (
            credhealer_credential_condition{type="Issued", status="False", reason!~"CannotIssue|Immutable"}
          )
        for: 20m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A token cannot be issued, renewed or withdrawn.
          description: >-
            credhealer cannot keep an issued token in {{ $labels.cluster_namespace }}/{{ $labels.secret }}, or
            cannot withdraw it, for the reason {{ $labels.reason }}. Its readers fall back on the provider's token.
          runbook_url: docs/runbooks.md#credhealerissuingfails

      # If a renewal goes on failing, CredhealerRotationOverdue pages for the grant's Secret at 60% of its life.
      - alert: CredhealerGrantFails
        expr: |
          group by (cluster_namespace, cluster_name, secret, reason) (
            credhealer_credential_condition{type="Granted", status="False"}
          )
        for: 20m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A CredentialGrant is failing for a cluster.
          description: >-
            A grant's Secret for {{ $labels.cluster_namespace }}/{{ or $labels.cluster_name $labels.secret }} cannot
            be written, renewed or revoked, for the reason {{ $labels.reason }}.
          runbook_url: docs/runbooks.md#credhealergrantfails

      # The present credential still works, and other alerts page before it ends. The reasons left out are choices.
      - alert: CredhealerSelfRenewalFails
        expr: |
          group by (cluster_namespace, cluster_name, secret, reason) (
            credhealer_credential_condition{type="Renewed", status="False", reason!~"OptedOut|ObserveOnly"}
          )
        for: 20m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A Secret is labelled for self-renewal, and is not being renewed.
          description: >-
            credhealer cannot renew the credential in {{ $labels.cluster_namespace }}/{{ $labels.secret }}, for the
            reason {{ $labels.reason }}.
          runbook_url: docs/runbooks.md#credhealerselfrenewalfails

      # There is one for each Secret that such a token was read from, because each has readers of its own.
      - alert: CredhealerReplacedTokenInUse
        expr: |
          group by (cluster_namespace, cluster_name, secret, read_secret, readers) (
            credhealer_credential_replaced_token_in_use
          )
        for: 20m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A reader still uses a token that has been replaced.
          description: >-
            An earlier token from {{ $labels.read_secret }} is due for deletion, but is kept because it is still in
            use. Restart {{ or $labels.readers "whatever reads that Secret" }}, so that it loads the present token.
          runbook_url: docs/runbooks.md#credhealerreplacedtokeninuse

      - alert: CredhealerReplacedTokenNotDeleted
        expr: |
          group by (cluster_namespace, cluster_name, secret, reason) (
            credhealer_credential_condition{type="Retired", status="False", reason!="TokenInUse"}
          )
        for: 20m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A replaced token cannot be deleted, so it still works.
          description: >-
            credhealer cannot delete a Secret-based token that it has replaced, in the cluster that
            {{ $labels.cluster_namespace }}/{{ $labels.secret }} is for. Such a token never expires by itself.
          runbook_url: docs/runbooks.md#credhealerreplacedtokennotdeleted

      # It pages, because somebody believes that a token has leaked and may think that it is dead.
      - alert: CredhealerRevocationFails
        expr: |
          group by (cluster_namespace, cluster_name, secret, reason) (
            credhealer_credential_condition{type="Revoked", status="False"}
          )
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: Tokens that should be revoked may still work.
          description: >-
            The request to revoke the tokens of
            {{ $labels.cluster_namespace }}/{{ or $labels.cluster_name $labels.secret }} has not been carried out, for the reason {{ $labels.reason }}.
          runbook_url: docs/runbooks.md#credhealerrevocationfails

      # Two hours take in hourly tokens. The reasons left out are choices, or have an alert of their own.
      # A JWT with no expiry disconnects nobody: CredhealerReplacedTokenInUse finds a reader that keeps one.
      - alert: CredhealerNotReloadable
        expr: |
          group by (cluster_namespace, cluster_name, secret, reason) (
            credhealer_credential_condition{
              type="Reloadable", status="False", reason!~"OptedOut|ObserveOnly|NotReady|AgentStuck|Disconnected"
            }
            and on (cluster_namespace, secret) changes(credhealer_credential_changes_total{type="TokenOnly"}[2h]) > 0
            unless on (cluster_namespace, secret) (
              credhealer_credential_info{auth_type="JWT"}
              unless on (cluster_namespace, secret) credhealer_credential_expiry_timestamp_seconds
            )
          )
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A token rotates, and the controllers that use it must reconnect each time.
          description: >-
            The token in {{ $labels.cluster_namespace }}/{{ $labels.secret }} cannot be reloaded in place, for the
            reason {{ $labels.reason }}.
          runbook_url: docs/runbooks.md#credhealernotreloadable

      # A reconnect that just misses the link costs one more token's life, so this waits for longer than that.
      - alert: CredhealerNotReloading
        expr: |
          group by (cluster_namespace, cluster_name, secret) (
            credhealer_credential_condition{type="InUse", status="False"}
          )
        for: 20m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A controller does not use the token file that its kubeconfig points at.
          description: >-
            {{ $labels.cluster_namespace }}/{{ $labels.secret }} points at a token file, but one of its readers
            still has to reconnect each time the token expires.
          runbook_url: docs/runbooks.md#credhealernotreloading

      # Counts the 5-minute spans in which a controller failed a health check on a linked cluster. The
      # first expiry after linking makes one, and a passing outage up to two: four are a pattern.
      # Five hours hold four expiries of an hourly token, and 75 minutes hold the latest.
      - alert: CredhealerStillDisconnecting
        expr: |
          group by (cluster_namespace, cluster_name, secret) (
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
          )
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: Cluster API keeps failing health checks on a cluster that has a token file.
          description: >-
            Cluster API has failed its health check four times in five hours, although
            {{ $labels.cluster_namespace }}/{{ $labels.secret }} points at a token file.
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
          summary: An agent sidecar is stuck, so kubeconfigs no longer point at token files.
          description: '{{ $value }} agent(s) are running but no longer renew their Lease.'
          runbook_url: docs/runbooks.md#credhealeragentstuck

      # One alert for the fleet, soon after an upgrade of Cluster API. A cluster with an issued token does not count.
      - alert: CredhealerConsumerUnsupported
        expr: |
          count by (namespace, job) (
            credhealer_credential_condition{type="Reloadable", status="False", reason=~"UnsupportedConsumer|LinkRefused"}
          )
        for: 2m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: Token files no longer heal some clusters, because Cluster API may refuse them.
          description: >-
            {{ $value }} cluster(s) get no token file, so Cluster API reconnects to them each time that a token
            expires. Turn on issued tokens.
          runbook_url: docs/runbooks.md#credhealerconsumerunsupported

      - alert: CredhealerWebhookNotWorking
        expr: max by (namespace, job) (credhealer_webhook_working) == 0
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: The credhealer webhook does not answer.
          description: >-
            Issued tokens are put back only after each write by a provider. Secrets whose providers use server-side
            apply, or undo other edits, are not being healed.
          runbook_url: docs/runbooks.md#credhealerwebhooknotworking

      # The chart narrows this selector to its own install, so that another install cannot mask it.
      - alert: CredhealerOperatorAbsent
        expr: absent(credhealer_leader)
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: No credhealer operator is being scraped.
          description: No Secret is being healed or monitored, and the other credhealer alerts cannot fire.
          runbook_url: docs/runbooks.md#credhealeroperatorabsent

      - alert: CredhealerNoLeader
        expr: max by (namespace, job) (credhealer_leader) == 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: The credhealer operator is running, but no replica is the leader.
          description: No Secret is being healed or monitored, and the alerts on credentials cannot fire.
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
          description: credhealer does not see new tokens, so it heals no Secret, updates no mirror and reports stale status.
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
