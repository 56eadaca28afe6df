{{/* A Service's name starts with a letter and has no dots. The longest suffix brings this to 63 characters. */}}
{{- define "rrelu.name" -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,44}$" .Release.Name) -}}
{{- fail (printf "The release's name is %q; expected a letter, then at most 44 letters, digits and hyphens." .Release.Name) -}}
{{- end -}}
{{- .Release.Name -}}
{{- end -}}

{{- define "rrelu.tlsSecret" -}}
{{- .Values.tls.secret | default (printf "%s-tls" (include "rrelu.name" .)) -}}
{{- end -}}

{{- define "rrelu.selector" -}}
app.kubernetes.io/name: dask-rrelu
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "rrelu.labels" -}}
{{ include "rrelu.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Kubernetes expands $(NAME) in arguments and variables. The user's text must arrive as it was written. */}}
{{- define "rrelu.literal" -}}
{{- . | toString | replace "$" "$$" | quote -}}
{{- end -}}
