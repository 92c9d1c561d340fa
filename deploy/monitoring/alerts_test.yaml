# Run with: promtool test rules alerts_test.yaml
rule_files:
  - alerts.yaml
tests:
  - name: a healthy guard that corrects now and then raises nothing
    interval: 1m
    input_series:
      - {series: 'replicaguard_build_info{job="a"}', values: 1x120}
      - {series: 'replicaguard_ready{job="a"}', values: 1x120}
      - {series: 'replicaguard_problems{job="a",kind="broken-watch"}', values: 0x120}
      - {series: 'replicaguard_routed_requests_total{job="a",caller="ops/x"}', values: 0+30x120}
      - {series: 'replicaguard_requests_total{job="a",source="server",code="500"}', values: 0+1x120}
      - {series: 'replicaguard_corrections_total{job="a",mode="enforce"}', values: 0+6x120}
      - {series: 'replicaguard_corrections_total{job="a",mode="audit"}', values: 0x120}
      - {series: 'replicaguard_certificate_expiry_timestamp_seconds{job="a"}', values: 31536000x120}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2h, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'replicaguard_build_info{job="a"}', values: 1x120}
      - {series: 'replicaguard_ready{job="a"}', values: 0x120}
      - {series: 'replicaguard_problems{job="a",kind="broken-watch"}', values: 1x120}
      - {series: 'replicaguard_problems{job="a",kind="bad-policy"}', values: 1x120}
      - {series: 'replicaguard_requests_total{job="a",source="proxy",code="503"}', values: 0+1x120}
      - {series: 'replicaguard_corrections_total{job="a",mode="enforce"}', values: 0+600x120}
      - {series: 'replicaguard_corrections_total{job="a",mode="audit"}', values: 0+1x120}
      - {series: 'replicaguard_certificate_expiry_timestamp_seconds{job="a"}', values: 86400x120}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="ReplicaguardNotReady"}', value: 1}
          - {labels: '{alertname="ReplicaguardBlind"}', value: 1}
          - {labels: '{alertname="ReplicaguardProblem"}', value: 1}
          - {labels: '{alertname="ReplicaguardRefusingRequests"}', value: 1}
          - {labels: '{alertname="ReplicaguardNoTraffic"}', value: 1}
          - {labels: '{alertname="ReplicaguardResetsInAuditMode"}', value: 1}
          - {labels: '{alertname="ReplicaguardHotLoop"}', value: 1}
          - {labels: '{alertname="ReplicaguardCertificateExpiring"}', value: 1}

  - name: a stuck operator raises one alert, which names the workload and ends with the problem
    interval: 1m
    input_series:
      - series: 'replicaguard_stuck_workload{job="a",instance="1",caller="ops/x",workload_namespace="shop",resource="deployments.apps",workload="web"}'
        values: 1x30 stale
      - series: 'replicaguard_stuck_workload{job="a",instance="2",caller="ops/x",workload_namespace="shop",resource="deployments.apps",workload="web"}'
        values: 1x30 stale
      - {series: 'replicaguard_problems{job="a",instance="1",kind="stuck"}', values: 1x30 0x30}
    alert_rule_test:
      - {alertname: ReplicaguardOperatorStuck, eval_time: 4m, exp_alerts: []}
      - alertname: ReplicaguardOperatorStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, caller: ops/x, workload_namespace: shop, resource: deployments.apps, workload: web}
            exp_annotations:
              summary: ops/x is stuck on the count of deployments.apps/web in shop, and may not finish a release.
              description: "`replicaguard status -A` prints the command that fixes it."
      - {alertname: ReplicaguardProblem, eval_time: 30m, exp_alerts: []}
      - {alertname: ReplicaguardOperatorStuck, eval_time: 32m, exp_alerts: []}

  - name: a busy sidecar does not hide a silent one in its namespace, nor does a switched mode
    interval: 1m
    input_series:
      - {series: 'replicaguard_build_info{job="replicaguard/busy",namespace="ops",pod="busy-1"}', values: 1x60}
      - {series: 'replicaguard_build_info{job="replicaguard/busy",namespace="ops",pod="busy-2"}', values: 1x60}
      - {series: 'replicaguard_routed_requests_total{job="replicaguard/busy",namespace="ops",pod="busy-1"}', values: 0+30x60}
      - {series: 'replicaguard_build_info{job="replicaguard/silent",namespace="ops",pod="silent-1"}', values: 1x60}
      - {series: 'replicaguard_mode_switched{job="replicaguard/silent",namespace="ops",pod="silent-1",mode="audit"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="ReplicaguardNoTraffic",job="replicaguard/silent"}', value: 1}

  - name: a guard that goes raises one alert, which ends when its record is deleted
    interval: 1m
    input_series:
      - {series: 'kube_configmap_info{instance="1",namespace="ops",configmap="shop-replicaguard-record"}', values: 1x40 stale}
      - {series: 'kube_configmap_info{instance="2",namespace="ops",configmap="shop-replicaguard-record"}', values: 1x40 stale}
      - {series: 'replicaguard_record_info{namespace="ops",configmap="shop-replicaguard-record"}', values: 1x10 stale}
      - {series: 'kube_deployment_spec_replicas{namespace="ops",deployment="shop"}', values: 1x60}
      # None of these speaks for it.
      - {series: 'replicaguard_record_info{namespace="ops",configmap="other-replicaguard-record"}', values: 1x60}
      - {series: 'replicaguard_record_info{namespace="elsewhere",configmap="shop-replicaguard-record"}', values: 1x60}
      - {series: 'kube_statefulset_replicas{namespace="ops",statefulset="shop"}', values: 0x60}
    alert_rule_test:
      - {alertname: ReplicaguardGuardLost, eval_time: 20m, exp_alerts: []}
      - alertname: ReplicaguardGuardLost
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, configmap: shop-replicaguard-record}
            exp_annotations:
              summary: The guard of shop in ops is gone or is not scraped.
              description: An upgrade of the operator may have removed the sidecar. Run `replicaguard check -n ops` for the cause and the fix.
      - {alertname: ReplicaguardGuardLost, eval_time: 42m, exp_alerts: []}

  - name: a guard of any kind is lost only if its workload should have pods, and a restart is no loss
    interval: 1m
    input_series:
      - {series: 'kube_configmap_info{namespace="ops",configmap="off-replicaguard-record"}', values: 1x30}
      - {series: 'kube_deployment_spec_replicas{namespace="ops",deployment="off"}', values: 0x30}
      - {series: 'kube_configmap_info{namespace="ops",configmap="off.statefulset-replicaguard-record"}', values: 1x30}
      - {series: 'kube_statefulset_replicas{namespace="ops",statefulset="off"}', values: 0x30}
      - {series: 'kube_configmap_info{namespace="ops",configmap="off.daemonset-replicaguard-record"}', values: 1x30}
      - {series: 'kube_daemonset_status_desired_number_scheduled{namespace="ops",daemonset="off"}', values: 0x30}
      - {series: 'kube_configmap_info{namespace="ops",configmap="on.statefulset-replicaguard-record"}', values: 1x30}
      - {series: 'kube_statefulset_replicas{namespace="ops",statefulset="on"}', values: 1x30}
      - {series: 'kube_configmap_info{namespace="ops",configmap="on.daemonset-replicaguard-record"}', values: 1x30}
      - {series: 'kube_daemonset_status_desired_number_scheduled{namespace="ops",daemonset="on"}', values: 3x30}
      - {series: 'kube_configmap_info{namespace="ops",configmap="restarting-replicaguard-record"}', values: 1x30}
      - {series: 'replicaguard_record_info{namespace="ops",configmap="restarting-replicaguard-record"}', values: 1x24 stale}
      - {series: 'kube_configmap_info{namespace="ops",configmap="on-replicaguard"}', values: 1x30}
    promql_expr_test:
      - expr: count by (configmap) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{configmap="on.statefulset-replicaguard-record"}', value: 1}
          - {labels: '{configmap="on.daemonset-replicaguard-record"}', value: 1}
