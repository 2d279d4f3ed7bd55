# promtool test rules deploy/monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: A busy loadline that answers raises nothing
    interval: 1m
    input_series:
      - { series: 'kube_pod_status_unschedulable{pod="web-0"}', values: 1x20 }
      - { series: 'loadline_standing{cluster="prod", role="sizer", standing="Active"}', values: 1x20 }
      - { series: 'loadline_last_message_timestamp_seconds{cluster="prod", role="sizer"}', values: 0+60x20 }
      - { series: 'loadline_waiting_pods{cluster="prod", reason="Unanswered"}', values: 3x20 }
      - { series: 'loadline_waiting_pods{cluster="prod", reason="NodeComing"}', values: 5x20 }
      - { series: 'loadline_facts_fresh{cluster="prod", observer="pod-observer"}', values: 1x20 }
    alert_rule_test:
      - { eval_time: 20m, alertname: LoadlineSilentWhilePodsWait }
      - { eval_time: 20m, alertname: LoadlineAbsent }
      - { eval_time: 20m, alertname: LoadlineServiceDown }
      - { eval_time: 20m, alertname: LoadlineFactsStale }
      - { eval_time: 20m, alertname: LoadlinePodsNotPlaced }

  - name: A sizer that has had nothing to say is not silent when a pod comes
    interval: 1m
    input_series:
      - { series: 'loadline_standing{cluster="prod", role="sizer", standing="Active"}', values: 1x20 }
      - { series: 'loadline_last_message_timestamp_seconds{cluster="prod", role="sizer"}', values: 0x10 660x9 }
      - { series: 'loadline_waiting_pods{cluster="prod", reason="Unanswered"}', values: 0x9 1 0x9 }
    alert_rule_test:
      - { eval_time: 10m, alertname: LoadlineSilentWhilePodsWait }
      - { eval_time: 14m, alertname: LoadlineSilentWhilePodsWait }

  - name: A sizer that holds its lease and does not answer is silent
    interval: 1m
    input_series:
      - { series: 'kube_pod_status_unschedulable{pod="web-0"}', values: 1x20 }
      - { series: 'loadline_standing{cluster="prod", role="sizer", standing="Active"}', values: 1x20 }
      - { series: 'loadline_last_message_timestamp_seconds{cluster="prod", role="sizer"}', values: 0x20 }
      - { series: 'loadline_waiting_pods{cluster="prod", reason="Unanswered"}', values: 2x20 }
      - { series: 'loadline_facts_fresh{cluster="prod", observer="pod-observer"}', values: 1x20 }
    alert_rule_test:
      - { eval_time: 4m, alertname: LoadlineSilentWhilePodsWait }
      - eval_time: 6m
        alertname: LoadlineSilentWhilePodsWait
        exp_alerts:
          - exp_labels: { severity: critical, cluster: prod }
            exp_annotations: { summary: "Pods are pending, and loadline is silent." }

  - name: Pods wait for a purchase, and every pod of scaler-executor is gone
    interval: 1m
    input_series:
      - { series: 'loadline_standing{cluster="prod", role="sizer", standing="Active"}', values: 1x20 }
      - { series: 'loadline_last_message_timestamp_seconds{cluster="prod", role="sizer"}', values: 0x20 }
      - { series: 'loadline_last_message_timestamp_seconds{cluster="prod", role="scaler-executor"}', values: 0x20 }
      - { series: 'loadline_waiting_pods{cluster="prod", reason="NodeComing"}', values: 2x20 }
    alert_rule_test:
      - eval_time: 4m
        alertname: LoadlineSilentWhilePodsWait
        exp_alerts:
          - exp_labels: { severity: critical, cluster: prod }
            exp_annotations: { summary: "Pods are pending, and loadline is silent." }
      - eval_time: 6m
        alertname: LoadlineServiceDown
        exp_alerts:
          - exp_labels: { severity: warning, cluster: prod, role: scaler-executor }
            exp_annotations: { summary: "scaler-executor has no leader for prod." }

  - name: Pods wait, and loadline is gone altogether
    interval: 1m
    input_series:
      - { series: 'kube_pod_status_unschedulable{pod="web-0"}', values: 1x20 }
      - { series: 'loadline_standing{cluster="prod", role="sizer", standing="Active"}', values: 1x4 stale }
      - { series: 'loadline_waiting_pods{cluster="prod", reason="Unanswered"}', values: 0x4 stale }
      - { series: 'loadline_facts_fresh{cluster="prod", observer="pod-observer"}', values: 1x4 stale }
    alert_rule_test:
      - { eval_time: 4m, alertname: LoadlineSilentWhilePodsWait }
      - eval_time: 9m
        alertname: LoadlineSilentWhilePodsWait
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Pods are pending, and loadline is silent." }
      - eval_time: 11m
        alertname: LoadlineAbsent
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No loadline process is being scraped." }

  - name: loadline is gone, and no pod is known to wait
    interval: 1m
    input_series: []
    alert_rule_test:
      - { eval_time: 10m, alertname: LoadlineSilentWhilePodsWait }
      - eval_time: 10m
        alertname: LoadlineAbsent
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No loadline process is being scraped." }

  - name: Pods wait that loadline does not see
    interval: 1m
    input_series:
      - { series: 'kube_pod_status_unschedulable{pod="web-0"}', values: 1x20 }
      - { series: 'loadline_waiting_pods{cluster="prod", reason="Unanswered"}', values: 0x20 }
      - { series: 'loadline_facts_fresh{cluster="prod", observer="pod-observer"}', values: 0x20 }
    alert_rule_test:
      - eval_time: 4m
        alertname: LoadlineSilentWhilePodsWait
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Pods are pending, and loadline is silent." }
      - eval_time: 6m
        alertname: LoadlineFactsStale
        exp_alerts:
          - exp_labels: { severity: warning, cluster: prod, observer: pod-observer }
            exp_annotations: { summary: "The watch cache of pod-observer in prod is stale, so scale-down stops." }

  - name: A service is down when all its replicas are cut off, and not while one is active
    interval: 1m
    input_series:
      - { series: 'loadline_standing{cluster="prod", role="sizer", standing="Active", pod="a"}', values: 0x20 }
      - { series: 'loadline_standing{cluster="prod", role="sizer", standing="Active", pod="b"}', values: 1x9 0x10 }
    alert_rule_test:
      - { eval_time: 9m, alertname: LoadlineServiceDown }
      - eval_time: 16m
        alertname: LoadlineServiceDown
        exp_alerts:
          - exp_labels: { severity: warning, cluster: prod, role: sizer }
            exp_annotations: { summary: "sizer has no leader for prod." }

  - name: A refused token is trouble, and one size that is sold out is not
    interval: 1m
    input_series:
      - { series: 'loadline_cloud_trouble{cluster="prod", kind="Denied"}', values: 1x20 }
      - { series: 'loadline_cloud_trouble{cluster="prod", kind="Size"}', values: 1x20 }
    alert_rule_test:
      - eval_time: 4m
        alertname: LoadlineCloudTrouble
        exp_alerts:
          - exp_labels: { severity: warning, cluster: prod, kind: Denied }
            exp_annotations: { summary: "The cloud of prod is in the way: Denied." }

  - name: A pool that has slowed down is reported at once
    interval: 1m
    input_series:
      - { series: 'loadline_pool_slowed{cluster="prod", pool="web"}', values: 0x4 1x4 }
    alert_rule_test:
      - { eval_time: 4m, alertname: LoadlineNodesUnused }
      - eval_time: 5m
        alertname: LoadlineNodesUnused
        exp_alerts:
          - exp_labels: { severity: warning, cluster: prod, pool: web }
            exp_annotations: { summary: "The new nodes of pool web in prod keep going unused." }

  - name: The third failed purchase is reported
    interval: 1m
    input_series:
      - { series: 'loadline_purchase_failures_total{cluster="prod", kind="Size"}', values: 0x34 2x4 3x5 }
    alert_rule_test:
      - { eval_time: 38m, alertname: LoadlinePurchasesFailing }
      - eval_time: 42m
        alertname: LoadlinePurchasesFailing
        exp_alerts:
          - exp_labels: { severity: warning, cluster: prod }
            exp_annotations: { summary: "Three or more purchases for prod have failed in 30 minutes." }

  - name: A pod that has a reason is not met with silence, and one that waits by design raises nothing
    interval: 1m
    input_series:
      - { series: 'kube_pod_status_unschedulable{pod="web-0"}', values: 1x20 }
      - { series: 'loadline_facts_fresh{cluster="prod", observer="pod-observer"}', values: 1x20 }
      - { series: 'loadline_waiting_pods{cluster="prod", reason="TooLarge"}', values: 1x20 }
      - { series: 'loadline_waiting_pods{cluster="prod", reason="LowPriority"}', values: 1x20 }
      - { series: 'loadline_waiting_pods{cluster="prod", reason="DryRun"}', values: 1x20 }
    alert_rule_test:
      - { eval_time: 16m, alertname: LoadlineSilentWhilePodsWait }
      - eval_time: 16m
        alertname: LoadlinePodsNotPlaced
        exp_alerts:
          - exp_labels: { severity: warning, cluster: prod, reason: TooLarge }
            exp_annotations: { summary: "Pods in prod get no node: TooLarge." }

  - name: The cost nears its limit
    interval: 1m
    input_series:
      - { series: 'loadline_committed_hourly_cost{cluster="prod"}', values: 8x19 9.5x20 }
      - { series: 'loadline_hourly_cost_limit{cluster="prod"}', values: 10x40 }
    alert_rule_test:
      - { eval_time: 19m, alertname: LoadlineNearCostLimit }
      - eval_time: 36m
        alertname: LoadlineNearCostLimit
        exp_alerts:
          - exp_labels: { severity: warning, cluster: prod }
            exp_annotations: { summary: "prod costs over 90% of its maxHourlyCost." }

  - name: A tenant passes its budget, and the credit service fails
    interval: 1m
    input_series:
      - { series: 'loadline_tenants{cluster="prod", standing="Overdrawn"}', values: 0x9 1x30 }
      - { series: 'loadline_credit_checks_total{cluster="prod", answer="FailedOpen"}', values: 0x19 4x20 }
    alert_rule_test:
      - { eval_time: 19m, alertname: LoadlineTenantOverdrawn }
      - { eval_time: 19m, alertname: LoadlineCreditsUnchecked }
      - eval_time: 26m
        alertname: LoadlineTenantOverdrawn
        exp_alerts:
          - exp_labels: { severity: warning, cluster: prod }
            exp_annotations: { summary: "A tenant of prod has passed its budget." }
      - eval_time: 26m
        alertname: LoadlineCreditsUnchecked
        exp_alerts:
          - exp_labels: { severity: warning, cluster: prod }
            exp_annotations: { summary: "The credit service of prod gives no answer." }

  - name: LoadlineNodesUnhealthy fires, and not too soon
    interval: 1m
    input_series:
      - { series: 'loadline_unhealthy_nodes{cluster="prod"}', values: 1x20 }
    alert_rule_test:
      - { eval_time: 10m, alertname: LoadlineNodesUnhealthy }
      - eval_time: 20m
        alertname: LoadlineNodesUnhealthy
        exp_alerts:
          - exp_labels: { cluster: prod, severity: warning }
            exp_annotations: { summary: "prod has had unhealthy nodes for 15 minutes." }

  - name: LoadlineStillPaused fires, and not too soon
    interval: 1m
    input_series:
      - { series: 'loadline_paused{cluster="prod", scope="removals"}', values: 1x250 }
    alert_rule_test:
      - { eval_time: 3h, alertname: LoadlineStillPaused }
      - eval_time: 245m
        alertname: LoadlineStillPaused
        exp_alerts:
          - exp_labels: { cluster: prod, severity: warning }
            exp_annotations: { summary: "loadline has been paused in prod for 4 hours." }

  - name: LoadlineAutoscalerFailing fires, and not too soon
    interval: 1m
    input_series:
      - { series: 'loadline_autoscalers{cluster="prod", state="Failing"}', values: 1x20 }
    alert_rule_test:
      - { eval_time: 10m, alertname: LoadlineAutoscalerFailing }
      - eval_time: 20m
        alertname: LoadlineAutoscalerFailing
        exp_alerts:
          - exp_labels: { cluster: prod, severity: warning }
            exp_annotations: { summary: "A WorkloadAutoscaler of prod has been failing for 15 minutes." }

  - name: LoadlineManyEvictions fires, and not too soon
    interval: 1m
    input_series:
      - { series: 'loadline_evictions_total{cluster="prod"}', values: 0+3x70 }
      - { series: 'loadline_nodes{cluster="prod", pool="general"}', values: 5x70 }
    alert_rule_test:
      - { eval_time: 15m, alertname: LoadlineManyEvictions }
      - eval_time: 65m
        alertname: LoadlineManyEvictions
        exp_alerts:
          - exp_labels: { cluster: prod, severity: warning }
            exp_annotations: { summary: "loadline has evicted unusually many pods of prod in an hour." }

  - name: LoadlineMovesAborted fires, and not too soon
    interval: 1m
    input_series:
      - { series: 'loadline_aborted_moves_total{cluster="prod"}', values: 0x10 1x10 4x10 }
    alert_rule_test:
      - { eval_time: 15m, alertname: LoadlineMovesAborted }
      - eval_time: 30m
        alertname: LoadlineMovesAborted
        exp_alerts:
          - exp_labels: { cluster: prod, severity: warning }
            exp_annotations: { summary: "Three or more disruptions in prod were aborted in an hour." }
