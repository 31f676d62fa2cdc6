# For Prometheus, scraping the workers, with one `job` for each pipeline.
# docs/operations.md says what to do about each.
groups:
  - name: livefit
    rules:
      - alert: LivefitNoWorkerReady
        # A worker that has exited has no metrics, so its job is known by its name or its past.
        expr: >-
          (count by (job) (max_over_time(livefit_ready[1d])) or count by (job) (up{job=~"livefit.*"}))
          unless max by (job) (livefit_ready) == 1
          or absent_over_time(livefit_ready[1d]) unless on () up{job=~"livefit.*"}
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No worker is at work}
      - alert: LivefitFallingBehind
        expr: sum by (job) (livefit_lag) > 10000 and sum by (job) (deriv(livefit_lag[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The lag is large and growing}
      - alert: LivefitStalled
        expr: >-
          sum by (job) (min_over_time(livefit_lag[5m])) > 0
          and sum by (job) (
            rate(livefit_predictions_total[5m]) + rate(livefit_rejects_total[5m])
            + rate(livefit_tombstones_total[5m]) + rate(livefit_learnt_total[5m])
          ) == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Records wait, and none is being handled"}
      - alert: LivefitNotLearning
        expr: >-
          sum by (job) (rate(livefit_predictions_total[10m]) + rate(livefit_rejects_total[10m])) > 0
          and sum by (job) (rate(livefit_learnt_total[10m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Rows come, but none is learnt"}
      - alert: LivefitManyUnlearnt
        expr: >-
          sum by (job, reason) (
            rate(livefit_unlearnt_total{reason=~"missing_feature|too_old|wild_time|outlier"}[10m])
          ) > on (job) group_left 0.2 * sum by (job) (rate(livefit_predictions_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over a fifth of the rows are not learnt, for {{ $labels.reason }}"}
      - alert: LivefitRestarting
        expr: increase(livefit_restarts_total[15m]) > 5
        labels: {severity: warning}
        annotations: {summary: A worker keeps starting again from its last commit}
      - alert: LivefitManyRejects
        expr: >-
          sum by (job) (rate(livefit_rejects_total[10m]))
          > 0.05 * sum by (job) (rate(livefit_predictions_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations: {summary: There is over one reject for every 20 predictions}
      - alert: LivefitLabelsMissing
        expr: >-
          sum by (job) (rate(livefit_unlabelled_total[1h]))
          > sum by (job) (rate(livefit_matched_total[1h]))
        for: 1h
        labels: {severity: warning}
        annotations: {summary: Most rows never get their label}
      - alert: LivefitAlarm
        expr: max by (job, kind) (livefit_alarm) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The {{ $labels.kind }} alarm is raised: see the workers' log"}
