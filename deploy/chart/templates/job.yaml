{{- if .Values.job.command }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "rrelu.jobName" . }}
  labels: {{- include "rrelu.labels" . | nindent 4 }}
spec: {{- include "rrelu.jobSpec" . | nindent 2 }}
---
{{- /* The count stays out of the Job's spec, so that scaling does not replace a running Job. */}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rrelu.name" . | quote }}
  labels: {{- include "rrelu.labels" . | nindent 4 }}
data:
  workers: {{ .Values.worker.replicas | quote }}
{{- else if or .Values.job.data .Values.job.model }}
{{- fail "job.data or job.model is set, but job.command is not. Set it to fit, predict or evaluate." }}
{{- end }}
