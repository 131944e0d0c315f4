# Replicas on Ray Serve: serve run configs/ray.yaml. See docs/deployment.md.

http_options:
  host: 127.0.0.1 # For other machines: 0.0.0.0, which needs SCHEMA_HEAD_API_KEY on every node, or --no-api-key.
  port: 30171

applications:
  - name: schema-head
    route_prefix: /
    import_path: schema_head.serving.replicas:build
    args:
      flags: [--model, large] # Those of serve-head, but for --host and --port.
    deployments:
      - name: SchemaHead
        num_replicas: 2
        ray_actor_options:
          num_cpus: 1 # Also the replica's count of threads. For a GPU each, add num_gpus: 1.
        # Above --max-queue, so that overload gets the replica's 429 and does not wait in Ray's queue.
        max_ongoing_requests: 256
        graceful_shutdown_timeout_s: 130 # Above --request-timeout, so that accepted work finishes.
        logging_config:
          enable_access_log: false # Each replica writes its own.
