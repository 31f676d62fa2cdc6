apiVersion: apps/v1
kind: Deployment
metadata:
  name: livefit-dashboard
spec:
  replicas: 1
  selector:
    matchLabels: {app: livefit-dashboard}
  template:
    metadata:
      labels: {app: livefit-dashboard}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dashboard
          image: livefit
          args: [dashboard, --config=/etc/livefit/config/livefit.toml]
          env:
            - name: LIVEFIT_PASSWORD
              valueFrom:
                secretKeyRef: {name: livefit, key: password}
            - name: LIVEFIT_TOKEN
              valueFrom:
                secretKeyRef: {name: livefit, key: token}
          ports:
            - {name: http, containerPort: 8750}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 200m, memory: 1Gi}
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
apiVersion: v1
kind: Service
metadata:
  name: livefit-dashboard
spec:
  selector: {app: livefit-dashboard}
  ports:
    - {port: 8750, targetPort: http}
