# Written by `make manifests`. Change a copy, or add an overlay of your own.
apiVersion: batch/v1
kind: Job
metadata:
  name: chorus-actor
  labels:
    app.kubernetes.io/name: chorus
    app.kubernetes.io/instance: chorus
    app.kubernetes.io/component: actor
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimitPerIndex: 6
  successPolicy:
    rules:
    - succeededCount: 1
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
        app.kubernetes.io/component: actor
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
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
      - name: actor
        command:
        - chorus-actor
        args:
        - --replay_buffer_server_address=chorus-server:8008
        - "--task=$(TASK)"
        - --standby_evaluator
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
        - name: TASK
          valueFrom:
            fieldRef:
              fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"
        ports:
        - name: metrics
          containerPort: 9090
        resources:
          requests:
            cpu: "1"
            memory: "2Gi"
          limits:
            cpu: "1"
            memory: "2Gi"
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
      nodeSelector:
        kubernetes.io/arch: amd64
      tolerations:
      - key: cloud.google.com/gke-spot
        operator: Exists
      - key: cloud.google.com/gke-preemptible
        operator: Exists
      - key: eks.amazonaws.com/capacityType
        operator: Exists
      - key: karpenter.sh/capacity-type
        operator: Exists
      - key: kubernetes.azure.com/scalesetpriority
        operator: Exists
      terminationGracePeriodSeconds: 15
