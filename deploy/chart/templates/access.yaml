{{- $name := include "rrelu.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $name }}
  labels: {{- include "rrelu.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- if not .Values.tls.secret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "rrelu.tlsSecret" . }}
  labels: {{- include "rrelu.labels" . | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- with lookup "v1" "Secret" .Release.Namespace (include "rrelu.tlsSecret" .) }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- /* The authority's key is not kept, so it can sign nothing more. */}}
  {{- $authority := genCA (printf "%s authority" $name) 3650 }}
  {{- $certificate := genSignedCert $name nil (list (printf "%s-scheduler" $name)) 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- end }}
{{- end }}
{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $release := dict "podSelector" (dict "matchLabels" (include "rrelu.selector" . | fromYaml)) }}
{{- $limited := kindIs "slice" $policy.egress }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "rrelu.labels" . | nindent 4 }}
spec:
  podSelector: {{ toJson $release.podSelector }}
  policyTypes: [Ingress{{ if $limited }}, Egress{{ end }}]
  ingress:
    - from: [{{ toJson $release }}]
    {{- with $policy.clients }}
    - from: {{ toJson . }}
      ports: [{port: 8786}]
    {{- end }}
  {{- if $limited }}
  egress:
    - to: [{{ toJson $release }}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- range $policy.egress }}
    - {{ toJson . }}
    {{- end }}
  {{- end }}
{{- end }}
