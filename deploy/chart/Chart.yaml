apiVersion: v2
name: dask-rrelu
description: A private Dask cluster, and a Job that fits, predicts or evaluates with dask-rrelu
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
