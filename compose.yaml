# Swell on one machine, each service in its own container. docs/install.md has the commands.
#
# All containers share the host's network and listen on loopback, so a kubeconfig that works here works in them.
name: swell

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile
  network: host
  args: [BINARY_FROM, BASE_IMAGE, RUST_IMAGE, MICROMAMBA_IMAGE]

x-container: &container
  image: swell:local
  pull_policy: never
  network_mode: host
  restart: unless-stopped
  read_only: true
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

x-environment: &environment
  SWELL_SECRET: ${SWELL_SECRET:?run `echo SWELL_SECRET=$$(openssl rand -hex 32) > .env`}
  SWELL_NATS: tls://127.0.0.1:4222
  SWELL_SPOKES: "true"
  SWELL_KUBECONFIG: /cluster/kubeconfig
  OTEL_EXPORTER_OTLP_ENDPOINT: http://127.0.0.1:4317

# The renderer and the planner get no kubeconfig.
x-service: &service
  <<: *container
  environment: *environment
  volumes: [/state]
  depends_on: [nats]

x-service-with-cluster: &service-with-cluster
  <<: *service
  volumes: [/state, "cluster:/cluster:ro"]
  depends_on:
    kubeconfig: {condition: service_completed_successfully}
    sandbox: {condition: service_healthy, required: false, restart: true}

services:
  gateway: {<<: *service-with-cluster, command: serve gateway --listen 127.0.0.1:8080 --metrics-listen 127.0.0.1:9008}
  controller: {<<: *service-with-cluster, command: serve controller --listen 127.0.0.1:9001}
  generator: {<<: *service-with-cluster, command: serve generator --listen 127.0.0.1:9002}
  repo-watcher: {<<: *service-with-cluster, command: serve repo-watcher --listen 127.0.0.1:9003}
  notifier: {<<: *service-with-cluster, command: serve notifier --listen 127.0.0.1:9004}
  hydrator: {<<: *service-with-cluster, command: serve hydrator --listen 127.0.0.1:9009}
  health-assessor: {<<: *service-with-cluster, command: serve health-assessor --listen 127.0.0.1:9005}
  applier: {<<: *service-with-cluster, command: serve applier --listen 127.0.0.1:9006}
  planner: {<<: *service, command: serve planner --listen 127.0.0.1:9007}
  # Any free port, so that --scale renderer=N works.
  renderer: {<<: *service, command: serve renderer --listen 127.0.0.1:0, scale: 2}

  nats:
    <<: *container
    environment: *environment
    volumes: ["nats:/state"]
    working_dir: /state
    entrypoint: [sh, -c, "swell spoke nats-config . --spoke-listen 127.0.0.1:4222 && exec nats-server --config nats.conf"]

  # Only you can read your kubeconfig, so root makes a copy for the services' user.
  kubeconfig:
    <<: *container
    build: *build
    network_mode: none
    restart: "no"
    user: root
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    volumes: ["cluster:/cluster", "${SWELL_KUBECONFIG:-/dev/null}:/given:ro"]
    entrypoint: [sh, -c, "chown swell /cluster && if [ -s /given ]; then install -o swell -m 600 /given /cluster/kubeconfig; fi"]

  # A real control plane with simulated Pods. It keeps nothing when it stops.
  sandbox:
    <<: *container
    profiles: [sandbox]
    image: swell:sandbox
    build: {<<: *build, target: sandbox}
    command: sandbox /cluster
    restart: "no"
    volumes: ["cluster:/cluster"]
    depends_on:
      kubeconfig: {condition: service_completed_successfully}
    healthcheck: {test: [CMD, test, -s, /cluster/kubeconfig], interval: 2s, start_period: 3m}

  traces:
    image: ${JAEGER_IMAGE:-jaegertracing/all-in-one:1.62.0}
    network_mode: host
    restart: unless-stopped
    environment:
      QUERY_HTTP_SERVER_HOST_PORT: 127.0.0.1:16686
      QUERY_GRPC_SERVER_HOST_PORT: 127.0.0.1:16685
      COLLECTOR_OTLP_GRPC_HOST_PORT: 127.0.0.1:4317
      COLLECTOR_OTLP_HTTP_HOST_PORT: 127.0.0.1:4318
      COLLECTOR_GRPC_SERVER_HOST_PORT: 127.0.0.1:14250
      COLLECTOR_HTTP_SERVER_HOST_PORT: 127.0.0.1:14268
      ADMIN_HTTP_HOST_PORT: 127.0.0.1:14269
      HTTP_SERVER_HOST_PORT: 127.0.0.1:5778
      PROCESSOR_JAEGER_BINARY_SERVER_HOST_PORT: 127.0.0.1:6832
      PROCESSOR_JAEGER_COMPACT_SERVER_HOST_PORT: 127.0.0.1:6831
      PROCESSOR_ZIPKIN_COMPACT_SERVER_HOST_PORT: 127.0.0.1:5775
      MEMORY_MAX_TRACES: "10000"

volumes:
  cluster:
  nats:
