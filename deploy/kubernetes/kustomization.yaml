apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kerntune
resources: [namespace.yaml, server.yaml, cuda-workers.yaml]
# Set each newName to where you pushed the image.
images:
  - {name: kerntune-server, newName: kerntune-server, newTag: 0.1.0}
  - {name: kerntune-cuda-worker, newName: kerntune-cuda-worker, newTag: 0.1.0}
