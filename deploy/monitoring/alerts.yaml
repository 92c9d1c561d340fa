# Example alert rules for replicaguard. Load the file with rule_files, or paste its groups into
# the spec of a PrometheusRule. docs/on-call.md has the fix for each symptom.
groups:
  - name: replicaguard
    rules:
      - alert: ReplicaguardNotReady
        expr: replicaguard_ready == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: replicaguard has not listed the autoscalers, so guarded writes get 503.
          description: Check that {{ $labels.instance }} can reach the API server.

      # A pod that is gone exports nothing, so this starts from the guard's record, as kube-state-metrics sees it.
      - alert: ReplicaguardGuardLost
        expr: |
          max by (namespace, configmap) (kube_configmap_info{configmap=~".+-replicaguard-record"})
          unless on (namespace, configmap) (
            replicaguard_record_info
            or label_replace(kube_deployment_spec_replicas == 0, "configmap", "$1-replicaguard-record", "deployment", "(.+)")
            or label_replace(kube_statefulset_replicas == 0, "configmap", "$1.statefulset-replicaguard-record", "statefulset", "(.+)")
            or label_replace(kube_daemonset_status_desired_number_scheduled == 0, "configmap", "$1.daemonset-replicaguard-record", "daemonset", "(.+)")
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The guard of {{ $labels.configmap | reReplaceAll "-replicaguard-record$" "" }} in {{ $labels.namespace }} is gone or is not scraped.
          description: An upgrade of the operator may have removed the sidecar. Run `replicaguard check -n {{ $labels.namespace }}` for the cause and the fix.

      - alert: ReplicaguardBlind
        expr: replicaguard_problems{kind=~"missing-right|broken-watch"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: replicaguard has a problem of the kind {{ $labels.kind }}, and may let resets through.
          description: Run `replicaguard status` for the cause and the fix.

      # Each replica of a gateway may see the same operator, so they raise one alert together.
      - alert: ReplicaguardOperatorStuck
        expr: max by (job, namespace, caller, workload_namespace, resource, workload) (replicaguard_stuck_workload) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.caller }} is stuck on the count of {{ $labels.resource }}/{{ $labels.workload }} in {{ $labels.workload_namespace }}, and may not finish a release."
          description: "`replicaguard status -A` prints the command that fixes it."

      - alert: ReplicaguardProblem
        expr: replicaguard_problems{kind!~"missing-right|broken-watch|stuck"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: replicaguard has a problem of the kind {{ $labels.kind }}.
          description: Run `replicaguard status` for the cause and the fix.

      - alert: ReplicaguardRefusingRequests
        expr: sum without (verb, code) (rate(replicaguard_requests_total{source="proxy", code=~"429|5.."}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: replicaguard keeps answering requests with errors of its own.
          description: The log of {{ $labels.instance }} says why.

      # A sidecar on standby still renews its watches or polls a Lease. A gateway's spare replica
      # may get nothing, so the replicas of a job are added up. podmonitor.yaml gives each guard its own job.
      - alert: ReplicaguardNoTraffic
        expr: |
          count by (job, namespace) (replicaguard_build_info)
          unless sum by (job, namespace) (rate(replicaguard_routed_requests_total[30m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: No routed operator uses replicaguard.
          description: The operator is not running, matches no route, or bypasses the proxy.

      - alert: ReplicaguardResetsInAuditMode
        expr: increase(replicaguard_corrections_total{mode="audit"}[1h]) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.caller }} is undoing what others set, and audit mode lets it."
          description: Set the mode to enforce to stop it.

      - alert: ReplicaguardHotLoop
        expr: rate(replicaguard_corrections_total{mode="enforce"}[10m]) > 2
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.caller }} retries its count without pause."
          description: "If it is stuck, `replicaguard status -A` prints the command that fixes it."

      - alert: ReplicaguardCertificateExpiring
        expr: replicaguard_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The serving certificate of replicaguard expires within 14 days.
          description: Renew the TLS Secret that {{ $labels.instance }} mounts. It is reloaded without a restart.
