apiVersion: apps/v1
kind: Deployment
metadata:
  name: kerntune-cuda-worker
spec:
  replicas: 2
  # An update must not wait for a spare GPU.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: kerntune-cuda-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kerntune-cuda-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: kerntune-cuda-worker
          args:
            - worker
            - --server=kerntune:7373
            - --device=cuda
            - --tls-ca=/etc/kerntune/ca.crt
            - --token-file=/etc/kerntune/worker.token
            - --log-format=json
          resources:
            # The cores compile while the GPU times.
            limits: {nvidia.com/gpu: 1, cpu: "8", memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: credentials, mountPath: /etc/kerntune, readOnly: true}
            - {name: locks, mountPath: /run/lock/kerntune}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: credentials
          secret: {secretName: kerntune-worker, defaultMode: 0440}
        # The pod has its GPU to itself, so it shares its locks with no other.
        - name: locks
          emptyDir: {}
        - name: tmp
          emptyDir: {}
