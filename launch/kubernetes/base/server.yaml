# Written by `make manifests`. Change a copy, or add an overlay of your own.
apiVersion: v1
kind: Service
metadata:
  name: chorus-server
  labels:
    app.kubernetes.io/name: chorus
    app.kubernetes.io/instance: chorus
    app.kubernetes.io/component: server
spec:
  selector:
    app.kubernetes.io/name: chorus
    app.kubernetes.io/instance: chorus
    app.kubernetes.io/component: server
  ports:
  - name: reverb
    port: 8008
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: chorus-server
  labels:
    app.kubernetes.io/name: chorus
    app.kubernetes.io/instance: chorus
    app.kubernetes.io/component: server
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: "2Gi"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: chorus-server
  labels:
    app.kubernetes.io/name: chorus
    app.kubernetes.io/instance: chorus
    app.kubernetes.io/component: server
spec:
  backoffLimit: 6
  podFailurePolicy:
    rules:
    - action: Ignore
      onPodConditions:
      - type: DisruptionTarget
        status: "True"
    - action: Ignore
      onExitCodes:
        operator: In
        values:
        - 143
    - action: FailJob
      onExitCodes:
        operator: In
        values:
        - 2
        - 3
  template:
    metadata:
      labels:
        app.kubernetes.io/name: chorus
        app.kubernetes.io/instance: chorus
        app.kubernetes.io/component: server
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
        chorus/config-digest: "5d789ed2d37ec1bd"
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: server
        command:
        - chorus-replay-server
        args:
        - --config=/config/config.toml
        - --root_dir=/data/run
        - --port=8008
        - --await_farewell
        - --linger_seconds=20
        - '--metrics_host=::'
        - --metrics_port=9090
        - --deadline_seconds=21600
        - --give_up_status=3
        env:
        - name: HOME
          value: /tmp
        - name: CHORUS_KEY_FILE
          value: /key/key
        - name: OMP_NUM_THREADS
          valueFrom:
            resourceFieldRef:
              resource: limits.cpu
        ports:
        - name: metrics
          containerPort: 9090
        - name: reverb
          containerPort: 8008
        resources:
          requests:
            cpu: "2"
            memory: "896Mi"
          limits:
            cpu: "2"
            memory: "896Mi"
        startupProbe:
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 60
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 20
          timeoutSeconds: 5
          failureThreshold: 3
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 5
        terminationMessagePolicy: FallbackToLogsOnError
        image: chorus
        volumeMounts:
        - name: tmp
          mountPath: /tmp
        - name: key
          mountPath: /key
        - name: data
          mountPath: /data
        - name: config
          mountPath: /config
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
      volumes:
      - name: tmp
        emptyDir: {}
      - name: key
        secret:
          secretName: chorus-key
          defaultMode: 288
          items:
          - key: key
            path: key
      - name: data
        persistentVolumeClaim:
          claimName: chorus-server
      - name: config
        configMap:
          name: chorus-config
      nodeSelector:
        kubernetes.io/arch: amd64
      terminationGracePeriodSeconds: 62
