{{- $scope := include "credhealer.scope" . | fromJson }}
{{- $webhook := include "credhealer.webhook" . | fromJson }}
{{- $selector := dict "matchLabels" (include "credhealer.selectorLabels" . | fromYaml) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "credhealer.fullname" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "credhealer.labels" . | nindent 4 }}
  annotations:
    # The next upgrade reads this to learn what has left the values.
    credhealer.io/scope: {{ pick $scope "mode" "namespaces" "wired" "former" "issues" | toJson | quote }}
spec:
  {{- /*
  With revert.uninstall, one replica runs until the Job has found nothing in its way and scales it to 0.
  Any number here would let a tool that heals drift start the operator again.
  */}}
  {{- if not .Values.revert.uninstall }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  selector: {{- toYaml $selector | nindent 4 }}
  template:
    metadata:
      labels: {{- merge (include "credhealer.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "credhealer.serviceAccountName" . | quote }}
      {{- include "credhealer.podSettings" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints }}
        - {{ merge (deepCopy .) (ternary dict (dict "labelSelector" $selector) (hasKey . "labelSelector")) | toJson }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {{- toYaml $selector | nindent 12 }}
        {{- end }}
        {{- end }}
      {{- with $webhook.certSecretName }}
      volumes:
        - {name: webhook-certificate, secret: {secretName: {{ quote . }}}}
      {{- end }}
      containers:
        - name: operator
          {{- include "credhealer.containerSettings" . | nindent 10 }}
          args:
            - run
            {{- include "credhealer.scopeArguments" (dict "root" . "scope" $scope) | nindent 12 }}
            - --listen=:{{ int .Values.metrics.port }}
            {{- range .Values.metrics.clusterLabels }}
            - --cluster-label={{ . }}
            {{- end }}
            - --token-dir={{ .Values.agent.tokenDir }}
            - --qps={{ int .Values.qps }}
            - --lease-duration={{ int .Values.leaseDurationSeconds }}
            - --agent-timeout={{ int .Values.agent.timeoutSeconds }}
            - --max-capi-version={{ .Values.consumers.clusterAPI.maxVersion }}
            {{- range $scope.consumers }}
            - --consumer={{ include "credhealer.reference" . }}{{ with .container }}/{{ . }}{{ end }}
            {{- end }}
            {{- range $scope.former }}
            - --former-consumer={{ include "credhealer.reference" . }}
            {{- end }}
            {{- include "credhealer.discoveryArguments" . | trim | nindent 12 }}
            {{- if not (include "credhealer.findsProviders" .) }}
            - --no-find-providers
            {{- end }}
            {{- if $scope.wired }}
            - --wiring-timeout={{ int .Values.consumers.wiringTimeoutSeconds }}
            - --agent-image={{ include "credhealer.agentImage" . }}
            - --agent-image-pull-policy={{ .Values.agent.image.pullPolicy | default .Values.image.pullPolicy }}
            - {{ printf "--agent-resources=%s" (.Values.agent.resources | default dict | toJson) | quote }}
            {{- if .Values.agent.metrics.enabled }}
            - --agent-metrics-port={{ int .Values.agent.metrics.port }}
            {{- end }}
            {{- range .Values.agent.imagePullSecrets }}
            - --agent-pull-secret={{ .name }}
            {{- end }}
            {{- range .Values.agent.namespaces }}
            - --agent-namespace={{ . }}
            {{- end }}
            {{- end }}
            {{- if not .Values.renewalRequests.enabled }}
            - --no-renewal-requests
            {{- end }}
            {{- if .Values.probing.enabled }}
            - --probe
            - --probe-interval={{ int .Values.probing.intervalSeconds }}
            {{- end }}
            {{- include "credhealer.issuingArguments" . | trim | nindent 12 }}
            {{- with $webhook }}
            - --webhook-listen=:{{ int .port }}
            {{- if .certSecretName }}
            - --webhook-cert-dir=/etc/credhealer/webhook
          volumeMounts:
            - {name: webhook-certificate, mountPath: /etc/credhealer/webhook, readOnly: true}
            {{- end }}
          # It goes on answering until the Service has stopped sending it writes.
          lifecycle:
            preStop:
              exec:
                command: [/opt/credhealer/bin/python, -c, "import time; time.sleep(5)"]
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ int .Values.metrics.port }}}
            {{- with $webhook }}
            - {name: webhook, containerPort: {{ int .port }}}
            {{- end }}
          # Five minutes to start, for a throttled node or an API server that is away.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          # A minute: the standby has long since taken over, so a hasty restart would gain nothing.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
