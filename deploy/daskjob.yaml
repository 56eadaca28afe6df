# A fit for users of the Dask operator. Change the image and the paths, and first create two Secrets:
# rrelu-tls (ca.crt, tls.crt and tls.key) and rrelu-storage (the object store's variables). See docs/deployment.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: rrelu
spec:
  job:
    spec:
      # A DaskJob has no retries of its own. The container restarts, and resumes from its checkpoint.
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes: &volumes
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: rrelu-tls, defaultMode: 288}}
      containers:
        - name: job
          image: &image registry.example/dask-rrelu:0.2.0
          command:
            - dask-rrelu
            - fit
            - s3://bucket/train.zarr
            - s3://bucket/model.zarr
            - --checkpoint=s3://bucket/model.checkpoints
            - --scheduler=$(DASK_SCHEDULER_ADDRESS)
          resources: &resources
            limits: {cpu: "2", memory: 4Gi}
          securityContext: &container-security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: &storage
            - secretRef: {name: rrelu-storage}
          env:
            # The operator would supply a tcp:// address.
            - &address {name: DASK_SCHEDULER_ADDRESS, value: "tls://rrelu-scheduler:8786"}
            - &encryption {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
            - &authority {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /tls/ca.crt}
            - &timeout {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP, value: 15s}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT, value: /tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY, value: /tls/tls.key}
            - {name: DASK_RRELU__SCHEDULER_TIMEOUT, value: 10 minutes}
            - {name: DASK_RRELU__WORKER_TIMEOUT, value: 10 minutes}
            - {name: DASK_RRELU__EXPECTED_WORKERS, value: "2"}
            - {name: DASK_RRELU__CLIENT_MEMORY, valueFrom: &memory {resourceFieldRef: {resource: limits.memory}}}
            - {name: OMP_NUM_THREADS, valueFrom: &threads {resourceFieldRef: {resource: limits.cpu}}}
  cluster:
    spec:
      worker:
        replicas: 2
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *pod-security
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              command:
                - dask
                - worker
                - --name=$(DASK_WORKER_NAME)
                - --interface=eth0
                - --protocol=tls
                - --nthreads=$(POD_THREADS)
                - --memory-limit=$(POD_MEMORY)
                - --no-nanny
                - --no-dashboard
                - --dashboard-address=127.0.0.1:0
                - --preload=dask_rrelu.cli.warm_worker
                - --preload=dask_rrelu.cluster.retiring
              resources: *resources
              securityContext: *container-security
              volumeMounts: *mounts
              envFrom: *storage
              env:
                - *address
                - *encryption
                - *authority
                - *timeout
                - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT, value: /tls/tls.crt}
                - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY, value: /tls/tls.key}
                - {name: POD_THREADS, valueFrom: *threads}
                - {name: POD_MEMORY, valueFrom: *memory}
                - {name: OMP_NUM_THREADS, value: "1"}
      scheduler:
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *pod-security
          volumes: *volumes
          containers:
            - name: scheduler
              image: *image
              command:
                - dask
                - scheduler
                - --interface=eth0
                - --protocol=tls
                - --no-dashboard
                - --dashboard-address=127.0.0.1:8787
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              resources:
                limits: {cpu: "1", memory: 2Gi}
              securityContext: *container-security
              volumeMounts: *mounts
              env:
                - *encryption
                - *authority
                - *timeout
                - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT, value: /tls/tls.crt}
                - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY, value: /tls/tls.key}
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: rrelu, dask.org/component: scheduler}
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rrelu
spec:
  podSelector: &cluster
    matchLabels: {dask.org/cluster-name: rrelu}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *cluster
