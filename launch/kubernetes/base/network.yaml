# Written by `make manifests`. Change a copy, or add an overlay of your own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: chorus-network
  labels:
    app.kubernetes.io/name: chorus
    app.kubernetes.io/instance: chorus
    app.kubernetes.io/component: network
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: chorus
      app.kubernetes.io/instance: chorus
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: chorus
          app.kubernetes.io/instance: chorus
    ports:
    - port: 8008
  - ports:
    - port: 9090
