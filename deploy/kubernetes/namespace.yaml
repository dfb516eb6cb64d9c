apiVersion: v1
kind: Namespace
metadata:
  name: kerntune
  labels:
    pod-security.kubernetes.io/enforce: restricted
