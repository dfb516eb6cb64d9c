# A server and a worker on one machine. docs/deployment.md says how to fill secrets/.
name: kerntune

x-build: &build
  context: ../..
  dockerfile: deploy/docker/Dockerfile

x-service: &service
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Longer than the server's drain.
  stop_grace_period: 40s

x-worker: &worker
  <<: *service
  depends_on:
    server: {condition: service_healthy}
  environment:
    KERNTUNE_SERVER: server:7373
    KERNTUNE_TLS_CA: /run/secrets/ca.crt
  secrets: [ca.crt, worker.token]
  # Through these locks, workers take turns on a device.
  volumes: ["locks:/run/lock/kerntune"]

services:
  server:
    <<: *service
    image: kerntune-server:0.1.0
    build: {<<: *build, target: server}
    command:
      - serve
      - --listen=0.0.0.0:7373
      - --http=0.0.0.0:7374
      - --tls-cert=/run/secrets/server.crt
      - --tls-key=/run/secrets/server.key
      - --require-tokens
      - --drain=20s
      - --log-format=json
    ports: ["7373:7373", "7374:7374"]
    secrets: [ca.crt, server.crt, server.key]
    volumes: ["data:/var/lib/kerntune"]
    healthcheck:
      test: [CMD, curl, -fsS, --cacert, /run/secrets/ca.crt, "https://server:7374/readyz"]
      interval: 10s
      start_period: 1m

  cpu-worker:
    <<: *worker
    profiles: [cpu]
    image: kerntune-cpu-worker:0.1.0
    build: {<<: *build, target: cpu-worker}
    command: [worker, --device=cpu, --token-file=/run/secrets/worker.token, --log-format=json]

  cuda-worker:
    <<: *worker
    profiles: [cuda]
    image: kerntune-cuda-worker:0.1.0
    build: {<<: *build, target: cuda-worker}
    command: [worker, --device=cuda, --token-file=/run/secrets/worker.token, --log-format=json]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

secrets:
  ca.crt: {file: secrets/ca.crt}
  server.crt: {file: secrets/server.crt}
  server.key: {file: secrets/server.key}
  worker.token: {file: secrets/worker.token}

volumes:
  data:
  locks:
