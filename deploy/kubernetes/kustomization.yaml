# First make the secret, and edit livefit.toml:
#   kubectl create secret generic livefit --from-file=password --from-file=token --from-file=ca.pem
#   kubectl apply --kustomize deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [workers.yaml, dashboard.yaml]
configMapGenerator:
  - name: livefit
    files: [livefit.toml]
images:
  - name: livefit
    newTag: 0.1.0
