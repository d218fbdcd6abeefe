# An Alertmanager configuration for credhealer's alerts. Copy its route and inhibit rules into your own, and
# put your receivers in the place of these two.
route:
  receiver: tickets
  routes:
    - matchers: ['alertname=~"Credhealer.*"']
      # An outage of many clusters is one notification, which names them all.
      group_by: [alertname, severity]
      group_wait: 30s
      # A token is overdue 3 minutes before it expires, so clusters that join a group must not wait longer.
      group_interval: 2m
      repeat_interval: 4h
      routes:
        - matchers: ['severity="critical"']
          receiver: pager

inhibit_rules:
  # A credential that has paged needs no warnings as well.
  - source_matchers: ['alertname=~"Credhealer.*"', 'severity="critical"', 'secret!=""']
    target_matchers: ['alertname=~"Credhealer.*"', 'severity="warning"']
    equal: [cluster_namespace, secret]
  # Nor does it page again when it expires and locks Cluster API out.
  - source_matchers: ['alertname=~"CredhealerRotationOverdue|CredhealerCertificateExpiring"']
    target_matchers: ['alertname="CredhealerClusterDisconnected"']
    equal: [cluster_namespace, secret]

receivers:
  - name: pager
  - name: tickets
