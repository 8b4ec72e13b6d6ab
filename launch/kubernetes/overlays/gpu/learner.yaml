# Written by `make manifests`. Change a copy, or add an overlay of your own.
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --use_gpu
- op: add
  path: "/spec/template/spec/containers/0/resources/limits/nvidia.com~1gpu"
  value: "1"
- op: add
  path: /spec/template/spec/tolerations
  value:
  - key: nvidia.com/gpu
    operator: Exists
- op: add
  path: /spec/template/spec/volumes/-
  value:
    name: shm
    emptyDir:
      medium: Memory
- op: add
  path: /spec/template/spec/containers/0/volumeMounts/-
  value:
    name: shm
    mountPath: /dev/shm
- op: add
  path: /spec/template/spec/containers/0/env/-
  value:
    name: CUDA_CACHE_PATH
    value: /data/cache/cuda
