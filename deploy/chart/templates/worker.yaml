{{- /* glibc returns freed memory to the system, so that Dask sees what the worker really holds. */ -}}
{{- $env := dict "MALLOC_TRIM_THRESHOLD_" 65536 "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED" "False" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "rrelu.name" . }}-worker
  labels: {{- include "rrelu.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.worker.replicas }}
  {{- /* A new Job must not meet workers of the old image. */}}
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "rrelu.selector" . | nindent 6 }}
      app.kubernetes.io/component: worker
  {{- /* No probe: a busy worker can miss one, and a worker that the scheduler drops exits by itself. */}}
  template: {{- include "rrelu.pod" (dict "root" . "component" "worker" "env" $env) | nindent 4 }}
          command:
            - dask
            - worker
            - --interface=eth0
            - --protocol=tls
            - --nthreads=$(POD_THREADS)
            - --memory-limit=$(POD_MEMORY)
            - --no-nanny
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            - --preload=dask_rrelu.cli.warm_worker
            - --preload=dask_rrelu.cluster.retiring
