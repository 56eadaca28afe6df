{{- $env := dict "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL" "2 minutes" -}}
{{- $health := list "python" "-c" "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8787/health')" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "rrelu.name" . }}-scheduler
  labels: {{- include "rrelu.labels" . | nindent 4 }}
spec:
  replicas: 1
  {{- /* Two schedulers behind one Service would split the workers. */}}
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "rrelu.selector" . | nindent 6 }}
      app.kubernetes.io/component: scheduler
  template: {{- include "rrelu.pod" (dict "root" . "component" "scheduler" "env" $env) | nindent 4 }}
          command:
            - dask
            - scheduler
            {{- /* `kubectl port-forward` arrives on the pod's loopback. */}}
            - --interface=eth0,lo
            - --protocol=tls,tls
            - --port=8786,8786
            {{- /* Dask serves its logs and status without a login, even with no dashboard. */}}
            - --no-dashboard
            - --dashboard-address=127.0.0.1:8787
            - --preload=dask_rrelu.cli.warm_worker
          ports:
            - {name: tls-dask, containerPort: 8786}
          startupProbe:
            exec: {command: {{ toJson $health }}}
            periodSeconds: 3
            timeoutSeconds: 10
            failureThreshold: 100
          {{- /* Lenient, because a large graph keeps the scheduler busy, and a restart ends the running job. */}}
          livenessProbe:
            exec: {command: {{ toJson $health }}}
            periodSeconds: 30
            timeoutSeconds: 30
            failureThreshold: 10
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "rrelu.name" . }}-scheduler
  labels: {{- include "rrelu.labels" . | nindent 4 }}
spec:
  selector: {{- include "rrelu.selector" . | nindent 4 }}
    app.kubernetes.io/component: scheduler
  ports:
    - {name: tls-dask, port: 8786, targetPort: tls-dask}
