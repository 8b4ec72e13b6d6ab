# Written by `make manifests`. Change a copy, or add an overlay of your own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- "../../base"
patches:
- path: learner.yaml
  target:
    kind: Job
    name: chorus-learner
