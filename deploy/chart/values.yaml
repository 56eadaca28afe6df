# Required: the image that you built from deploy/Dockerfile, with its tag or digest.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

job:
  # fit, predict or evaluate. With none, the release is a cluster to connect to.
  command: ""
  # Each is a URL such as s3://bucket/train.zarr, or a path on a volume. Only predict has an output.
  data: ""
  model: ""
  output: ""
  # More options for the command, such as ["--fpr=0.01", "--target=rain"].
  args: []
  # By default MODEL.checkpoints/UID, which only this Job's retries share. Name a folder to resume in a later Job.
  checkpoint: ""
  # Failures to allow. Evictions and pre-emptions do not count.
  retries: 6
  # Requests default to the limits.
  resources:
    limits: {cpu: 2, memory: 4Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}

worker:
  replicas: 2
  # A worker runs a thread for each CPU of its limit (or, with no limit, its request), rounded up.
  resources:
    limits: {cpu: 2, memory: 4Gi}
  # The time that a worker gets to hand over its rows.
  terminationGracePeriodSeconds: 60
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "true"

scheduler:
  resources:
    limits: {cpu: 1, memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}

# For the workers and the Job. The scheduler gets no data and no credentials.
storage:
  # A PersistentVolumeClaim to mount at /data. Pods on several nodes need ReadWriteMany.
  claim: ""
  # A Secret whose keys become environment variables, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  secret: ""
  # The URL of an S3-compatible store other than AWS.
  endpoint: ""
  # More volumes, as in a pod's spec.
  volumes: []
  volumeMounts: []

tls:
  # A Secret with ca.crt, tls.crt and tls.key. Whoever has a certificate from that authority can run code in the
  # cluster, so give it an authority of its own. By default one is generated at install, and upgrades keep it.
  secret: ""

networkPolicy:
  enabled: true
  # Peers, as in a NetworkPolicy's `from`, that may reach the scheduler. `kubectl port-forward` needs none.
  clients: []
  # With a list of egress rules, the pods can reach nothing but these, each other and DNS.
  egress: null

# Environment variables for every pod, by name. They override the chart's own, such as Dask's timeouts.
env: {}
podLabels: {}
# The account has no permissions and no token. Annotate it for a cloud's workload identity.
serviceAccount:
  annotations: {}
# Set these to null where the platform assigns the IDs.
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
