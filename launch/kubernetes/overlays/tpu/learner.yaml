# Written by `make manifests`. Change a copy, or add an overlay of your own.
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --tpu=local
- op: add
  path: "/spec/template/spec/containers/0/resources/limits/google.com~1tpu"
  value: "4"
- op: add
  path: /spec/template/spec/tolerations
  value:
  - key: google.com/tpu
    operator: Exists
- op: add
  path: "/spec/template/spec/nodeSelector/cloud.google.com~1gke-tpu-accelerator"
  value: tpu-v5-lite-podslice
- op: add
  path: "/spec/template/spec/nodeSelector/cloud.google.com~1gke-tpu-topology"
  value: "2x2"
