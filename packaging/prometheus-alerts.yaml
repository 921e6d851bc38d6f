# For Prometheus' rule_files. The first rule expects the scrape job to be called poolgate.
groups:
  - name: poolgate
    rules:
      - alert: PoolgateNotScraped
        expr: up{job="poolgate"} == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "`poolgate serve` on {{ $labels.instance }} gives no figures"}
      - alert: PoolgateDaemonDown
        expr: poolgate_daemon_up == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The {{ $labels.daemon }} does not answer"}
      - alert: PoolgateRouteUnreachable
        expr: poolgate_route_reachable == 0 unless poolgate_route_on == 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "The far end of the route {{ $labels.route }} does not answer"}
      - alert: PoolgateListExpired
        expr: poolgate_list_expiry_timestamp_seconds < time()
        labels: {severity: critical}
        annotations: {summary: "The list {{ $labels.list }} has stopped admitting jobs"}
      - alert: PoolgateListFailing
        expr: poolgate_list_failing == 1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The list {{ $labels.list }} cannot be refreshed"}
      - alert: PoolgateRouteFull
        expr: poolgate_route_at_limit == 1
        for: 6h
        labels: {severity: info}
        annotations: {summary: "The route {{ $labels.route }} stays at its limit"}
      # Config that differs, entries that fail, credentials near their end, and the rest.
      - alert: PoolgateProblem
        expr: poolgate_problems{area!~"daemons|routes|lists", level="critical"} > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A problem with {{ $labels.area }}; see `poolgate status`"}
      - alert: PoolgateLastingProblem
        expr: sum without (level) (poolgate_problems) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "A problem with {{ $labels.area }}; see `poolgate status`"}
