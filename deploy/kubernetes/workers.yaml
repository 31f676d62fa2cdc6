apiVersion: apps/v1
kind: Deployment
metadata:
  name: livefit-worker
spec:
  replicas: 3
  selector:
    matchLabels: {app: livefit-worker}
  template:
    metadata:
      labels: {app: livefit-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9750"}
    spec:
      # On SIGTERM a worker commits, stores its models and publishes their coefficients.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: livefit
          args: [run, --config=/etc/livefit/config/livefit.toml]
          env:
            - name: LIVEFIT_PASSWORD
              valueFrom:
                secretKeyRef: {name: livefit, key: password}
          ports:
            - {name: http, containerPort: 9750}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 1, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/livefit/config}
            - {name: tls, mountPath: /etc/livefit/tls}
      volumes:
        - name: config
          configMap: {name: livefit}
        - name: tls
          secret:
            secretName: livefit
            items: [{key: ca.pem, path: ca.pem}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: livefit-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: livefit-worker}
