{{/* What the three kinds of pod share. Takes the root, the component's name, and its own variables. It ends inside
     the container, so that the caller can add the command. */}}
{{- define "rrelu.pod" -}}
{{- $values := .root.Values -}}
{{- $own := index $values .component -}}
{{- $storage := ternary dict $values.storage (eq .component "scheduler") -}}
{{- $labels := merge (dict "app.kubernetes.io/component" .component) (include "rrelu.selector" .root | fromYaml) -}}
metadata:
  labels: {{- merge $labels ($values.podLabels | default dict) | toYaml | nindent 4 }}
  {{- with $own.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  restartPolicy: {{ ternary "Never" "Always" (eq .component "job") }}
  terminationGracePeriodSeconds: {{ dig "terminationGracePeriodSeconds" 30 $own }}
  serviceAccountName: {{ include "rrelu.name" .root | quote }}
  automountServiceAccountToken: false
  {{- /* Dask would read the variables of any Service whose name starts with "dask" as its own settings. */}}
  enableServiceLinks: false
  {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
  securityContext: {{- merge $restricted ($values.podSecurityContext | default dict) | toYaml | nindent 4 }}
  {{- range $key, $value := merge (pick $own "nodeSelector" "tolerations" "affinity") (pick $values "imagePullSecrets") }}
  {{- with $value }}
  {{ $key }}: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  volumes:
    - name: tmp
      emptyDir: {}
    - name: tls
      secret:
        secretName: {{ include "rrelu.tlsSecret" .root | quote }}
        defaultMode: 288 {{- /* 0440 */}}
    {{- with $storage.claim }}
    - name: data
      persistentVolumeClaim:
        claimName: {{ quote . }}
    {{- end }}
    {{- with $storage.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  containers:
    - name: {{ .component }}
      image: {{ required "Set image to the one that you built from deploy/Dockerfile." $values.image | quote }}
      imagePullPolicy: {{ $values.imagePullPolicy }}
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {{- toYaml $own.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: tls, mountPath: /tls, readOnly: true}
        {{- if $storage.claim }}
        - {name: data, mountPath: /data}
        {{- end }}
        {{- with $storage.volumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $storage.secret }}
      envFrom:
        - secretRef: {name: {{ quote . }}}
      {{- end }}
      env: {{- include "rrelu.env" (merge (dict "endpoint" $storage.endpoint) .) | trim | nindent 8 }}
{{- end -}}

{{/* A variable is a literal or, if it is a map, a `valueFrom`. */}}
{{- define "rrelu.env" -}}
{{- $resources := (index .root.Values .component).resources -}}
{{- $cpu := ternary "limits.cpu" "requests.cpu" (not (empty $resources.limits.cpu)) -}}
{{- if not (or $resources.limits.cpu ($resources.requests).cpu) -}}
{{- fail (printf "%s.resources has no cpu. Give a limit or a request, since the threads follow it." .component) -}}
{{- end -}}
{{- $threads := dict "resourceFieldRef" (dict "resource" $cpu "divisor" "1") -}}
{{- $role := printf "DASK_DISTRIBUTED__COMM__TLS__%s" (.component | replace "job" "client" | upper) -}}
{{- $env := dict
  "POD_THREADS" $threads
  "POD_MEMORY" (dict "resourceFieldRef" (dict "resource" "limits.memory" "divisor" "1"))
  "OMP_NUM_THREADS" (ternary $threads 1 (eq .component "job"))
  "DASK_SCHEDULER_ADDRESS" (printf "tls://%s-scheduler:8786" (include "rrelu.name" .root))
  "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION" "True"
  "DASK_DISTRIBUTED__COMM__TLS__CA_FILE" "/tls/ca.crt"
  (printf "%s__CERT" $role) "/tls/tls.crt"
  (printf "%s__KEY" $role) "/tls/tls.key"
  "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP" "15s"
-}}
{{- with .endpoint }}{{ $_ := set $env "AWS_ENDPOINT_URL" . }}{{ end -}}
{{- range $overrides := list .env .root.Values.env }}
{{- range $name, $value := $overrides }}{{ $_ := set $env $name $value }}{{ end }}
{{- end -}}
{{- range $name, $value := $env }}
- name: {{ quote $name }}
  {{- if kindIs "map" $value }}
  valueFrom: {{ toJson $value }}
  {{- else }}
  value: {{ include "rrelu.literal" (kindIs "float64" $value | ternary (int64 $value) $value) }}
  {{- end }}
{{- end }}
{{- end -}}
