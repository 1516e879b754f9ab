# Put on the PodMonitor and the PrometheusRule. kube-prometheus-stack reads only those that carry its
# own release name, such as `release: prometheus`.
labels: {}

# Ray's dashboard as a browser reaches it. Alerts and boards link to each incident's report there.
# {cluster} stands for the RayCluster's name, as in https://{cluster}.ray.example.com.
rayDashboardUrl: http://localhost:8265

podMonitor:
  enabled: true
  # Where Ray's pods run. Empty means the release's namespace.
  namespaces: []
  interval: 15s
  # Scrape Ray's own port, where the plugin's metrics are. Turn it off if another monitor does that already.
  rayPort: true
  # A Secret in the release's namespace that holds Ray's token, for clusters with token authentication.
  tokenSecret: ""
  tokenKey: auth_token

rules:
  enabled: true
  # The bases of the links in alerts. runbookUrl is where docs/ is published.
  grafanaUrl: http://localhost:3000
  runbookUrl: docs
  # The `namespace` label of the alerts. An AlertmanagerConfig sees only alerts with its own namespace.
  # Empty means the release's namespace.
  alertNamespace: ""

boards:
  enabled: true
  # Where Grafana's sidecar looks. Empty means the release's namespace.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}
  # Ray's default board with our row, from `rayvitals dashboards`. Give it with --set-file.
  rayBoard: ""
