# Prometheus rules for loadline. docs/reference/monitoring.md says what to do about each alert.
groups:
  - name: loadline
    rules:
      # FOREIGN METRIC, from kube-state-metrics. No other rule, and no panel, names a metric that loadline does not serve.
      # If this Prometheus sees clusters that loadline does not scale, narrow it here.
      - record: loadline:unschedulable_pods
        expr: sum(kube_pod_status_unschedulable)

      # Every leader names every service, so one whose pods are all gone is missed too.
      - record: loadline:service_down
        expr: |
          (group by (cluster, role) (loadline_last_message_timestamp_seconds) or group by (cluster, role) (loadline_standing))
          unless on (cluster, role) (loadline_standing{standing="Active"} == 1)

      # The sizer does not answer; or a service that a purchase needs is down; or loadline does not see the pods at all.
      - alert: LoadlineSilentWhilePodsWait
        expr: |
          (
            max by (cluster) (loadline_waiting_pods{reason="Unanswered"}) > 0
            and on (cluster) time() - max by (cluster) (loadline_last_message_timestamp_seconds{role="sizer"}) > 60
          ) or (
            sum by (cluster) (loadline_waiting_pods{reason=~"Unanswered|NodeComing"}) > 0
            and on (cluster) loadline:service_down
          ) or (
            loadline:unschedulable_pods > 0
            unless on () (loadline_waiting_pods and on (cluster) loadline_facts_fresh{observer="pod-observer"} == 1)
            unless on () loadline_waiting_pods{reason="Unanswered"} > 0
          )
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Pods are pending, and loadline is silent.

      - alert: LoadlineAbsent
        expr: absent(loadline_standing)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No loadline process is being scraped.

      - alert: LoadlineServiceDown
        expr: loadline:service_down
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.role }} has no leader for {{ $labels.cluster }}."

      - alert: LoadlineFactsStale
        expr: max by (cluster, observer) (loadline_facts_fresh) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The watch cache of {{ $labels.observer }} in {{ $labels.cluster }} is stale, so scale-down stops."

      - alert: LoadlineCloudTrouble
        expr: max by (cluster, kind) (loadline_cloud_trouble{kind!="Size"}) == 1
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: "The cloud of {{ $labels.cluster }} is in the way: {{ $labels.kind }}."

      - alert: LoadlinePurchasesFailing
        expr: sum by (cluster) (increase(loadline_purchase_failures_total[30m])) > 2.5
        labels: { severity: warning }
        annotations:
          summary: "Three or more purchases for {{ $labels.cluster }} have failed in 30 minutes."

      - alert: LoadlineNodesUnused
        expr: max by (cluster, pool) (loadline_pool_slowed) == 1
        labels: { severity: warning }
        annotations:
          summary: "The new nodes of pool {{ $labels.pool }} in {{ $labels.cluster }} keep going unused."

      - alert: LoadlinePodsNotPlaced
        expr: |
          max by (cluster, reason) (loadline_waiting_pods{reason!~"Unanswered|NodeComing|DryRun|LowPriority|Gated|Policy|OtherAutoscaler"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Pods in {{ $labels.cluster }} get no node: {{ $labels.reason }}."

      - alert: LoadlineNearCostLimit
        expr: max by (cluster) (loadline_committed_hourly_cost) > 0.9 * max by (cluster) (loadline_hourly_cost_limit)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cluster }} costs over 90% of its maxHourlyCost."

      - alert: LoadlineTenantOverdrawn
        expr: max by (cluster) (loadline_tenants{standing="Overdrawn"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A tenant of {{ $labels.cluster }} has passed its budget."

      - alert: LoadlineCreditsUnchecked
        expr: sum by (cluster) (increase(loadline_credit_checks_total{answer=~"Failed.*"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "The credit service of {{ $labels.cluster }} gives no answer."

      - alert: LoadlineNodesUnhealthy
        expr: max by (cluster) (loadline_unhealthy_nodes) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cluster }} has had unhealthy nodes for 15 minutes."

      - alert: LoadlineStillPaused
        expr: max by (cluster) (loadline_paused) == 1
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: "loadline has been paused in {{ $labels.cluster }} for 4 hours."

      - alert: LoadlineAutoscalerFailing
        expr: max by (cluster) (loadline_autoscalers{state="Failing"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A WorkloadAutoscaler of {{ $labels.cluster }} has been failing for 15 minutes."

      - alert: LoadlineManyEvictions
        expr: sum by (cluster) (increase(loadline_evictions_total[1h])) > 50 + 10 * sum by (cluster) (loadline_nodes)
        labels: { severity: warning }
        annotations:
          summary: "loadline has evicted unusually many pods of {{ $labels.cluster }} in an hour."

      - alert: LoadlineMovesAborted
        expr: sum by (cluster) (increase(loadline_aborted_moves_total[1h])) > 2.5
        labels: { severity: warning }
        annotations:
          summary: "Three or more disruptions in {{ $labels.cluster }} were aborted in an hour."
