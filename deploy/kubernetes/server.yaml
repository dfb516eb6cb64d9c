apiVersion: v1
kind: Service
metadata:
  name: kerntune
spec:
  selector: {app.kubernetes.io/name: kerntune-server}
  ports:
    - {name: grpc, port: 7373, targetPort: grpc}
    - {name: https, port: 7374, targetPort: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kerntune
spec:
  # A database has one server. A StatefulSet stops the old pod before it starts the new one.
  replicas: 1
  serviceName: kerntune
  selector:
    matchLabels: {app.kubernetes.io/name: kerntune-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kerntune-server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the drain.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: kerntune-server
          args:
            - serve
            - --listen=[::]:7373
            - --http=0.0.0.0:7374
            - --tls-cert=/etc/kerntune/tls.crt
            - --tls-key=/etc/kerntune/tls.key
            - --require-tokens
            - --drain=20s
            - --log-format=json
          ports:
            - {name: grpc, containerPort: 7373}
            - {name: https, containerPort: 7374}
          # Not the kubelet's gRPC probe, which speaks no TLS.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/kerntune}
            - {name: tls, mountPath: /etc/kerntune, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: kerntune-tls, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        # Use block storage: SQLite's write-ahead log does not work on NFS.
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
