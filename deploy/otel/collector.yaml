# An OpenTelemetry Collector that takes what rayvitals pushes, and holds the metrics for Prometheus.
#   TRACES_ENDPOINT=http://tempo:4318 LOGS_ENDPOINT=http://loki:3100/otlp otelcol --config collector.yaml
# It needs Collector 0.144 or later. It has no authentication. LISTEN_HOST opens it to other machines.
receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 400
  batch: {}

exporters:
  prometheus:
    endpoint: ${env:LISTEN_HOST:-127.0.0.1}:8889
    # The names are Prometheus's already.
    translation_strategy: UnderscoreEscapingWithoutSuffixes
    # How long the last counts of a finished job can still be scraped.
    metric_expiration: 5m
  otlp_http/traces:
    endpoint: ${env:TRACES_ENDPOINT}
  otlp_http/logs:
    endpoint: ${env:LOGS_ENDPOINT}

service:
  pipelines:
    metrics: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [prometheus]}
    traces: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [otlp_http/traces]}
    logs: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [otlp_http/logs]}
