# Written by `make manifests`. Change a copy, or add an overlay of your own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- network.yaml
- server.yaml
- learner.yaml
- actor.yaml
configMapGenerator:
- name: chorus-config
  files:
  - config.toml
  options:
    disableNameSuffixHash: true
    labels:
      app.kubernetes.io/name: chorus
      app.kubernetes.io/instance: chorus
      app.kubernetes.io/component: config
