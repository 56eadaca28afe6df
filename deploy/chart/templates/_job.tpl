{{/* A path that every pod sees. Anywhere else, the workers would miss the data, or a model would end with its pod. */}}
{{- define "rrelu.path" -}}
{{- $storage := .root.Values.storage -}}
{{- $path := index .root.Values.job .key | default "" -}}
{{- $shared := and (regexMatch "^[a-z][a-z0-9+:]*://" $path) (not (regexMatch "^(file|local|memory):" $path)) -}}
{{- $mounts := concat ($storage.volumeMounts | default list) (empty $storage.claim | ternary list (list (dict "mountPath" "/data"))) -}}
{{- range $mounts }}{{ $shared = or $shared (hasPrefix (printf "%s/" (clean .mountPath)) (printf "%s/" (clean $path))) }}{{ end -}}
{{- if not $shared -}}
{{- fail (printf "job.%s is %q; expected a URL such as s3://bucket/name.zarr, or a path on a volume (storage.claim is mounted at /data)." .key $path) -}}
{{- end -}}
{{- $path | trimSuffix "/" | replace "$" "$$" -}}
{{- end -}}

{{- define "rrelu.jobSpec" -}}
{{- $job := .Values.job -}}
{{- $env := dict
  "JOB_UID" (dict "fieldRef" (dict "fieldPath" "metadata.labels['batch.kubernetes.io/controller-uid']"))
  "DASK_RRELU__CLIENT_MEMORY" (dict "resourceFieldRef" (dict "resource" "limits.memory" "divisor" "1"))
  "DASK_RRELU__EXPECTED_WORKERS" (dict "configMapKeyRef" (dict "name" (include "rrelu.name" .) "key" "workers"))
  "DASK_RRELU__SCHEDULER_TIMEOUT" "10 minutes"
  "DASK_RRELU__WORKER_TIMEOUT" "10 minutes"
-}}
{{- $paths := dict "fit" (list "data" "model") "predict" (list "model" "data" "output") "evaluate" (list "model" "data") -}}
backoffLimit: {{ $job.retries }}
podFailurePolicy:
  rules:
    - action: Ignore
      onPodConditions: [{type: DisruptionTarget, status: "True"}]
    {{- /* 2 means a misspelt option, which no retry will mend. */}}
    - action: FailJob
      onExitCodes: {operator: In, values: [2]}
template: {{- include "rrelu.pod" (dict "root" . "component" "job" "env" $env) | nindent 2 }}
        command:
          - dask-rrelu
          - {{ $job.command }}
          {{- range $key := index $paths $job.command }}
          - {{ include "rrelu.path" (dict "root" $ "key" $key) | quote }}
          {{- end }}
          - --scheduler=$(DASK_SCHEDULER_ADDRESS)
          {{- if and (eq $job.command "fit") $job.checkpoint }}
          - {{ include "rrelu.path" (dict "root" . "key" "checkpoint") | printf "--checkpoint=%s" | quote }}
          {{- else if eq $job.command "fit" }}
          - {{ include "rrelu.path" (dict "root" . "key" "model") | printf "--checkpoint=%s.checkpoints/$(JOB_UID)" | quote }}
          {{- end }}
          {{- range $job.args }}
          - {{ include "rrelu.literal" . }}
          {{- end }}
{{- end -}}

{{/* A Job cannot be changed, so its name follows its spec: a new spec replaces it, and any other upgrade leaves it. */}}
{{- define "rrelu.jobName" -}}
{{ include "rrelu.name" . }}-{{ .Values.job.command }}-{{ include "rrelu.jobSpec" . | fromYaml | toJson | sha256sum | trunc 8 }}
{{- end -}}
