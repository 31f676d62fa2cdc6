# promtool test rules tests/deploy/alerts_test.yml
rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m
tests:
  - name: one pipeline's only worker exits while another is scraped
    interval: 1m
    input_series:
      - {series: 'livefit_ready{job="gone"}', values: 1x5 stale}
      - {series: 'livefit_ready{job="waiting"}', values: 1x5 0x30}
      - {series: 'livefit_ready{job="well", instance="a"}', values: 1x40}
      - {series: 'livefit_ready{job="well", instance="b"}', values: 0x40}
      - {series: 'up{job="livefit-never-started"}', values: _x6 0x30}
      - {series: 'up{job="another-program"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 5m, alertname: LivefitNoWorkerReady}
      - eval_time: 30m
        alertname: LivefitNoWorkerReady
        exp_alerts:
          - exp_labels: {severity: critical, job: gone}
            exp_annotations: &no-worker {summary: No worker is at work}
          - {exp_labels: {severity: critical, job: waiting}, exp_annotations: *no-worker}
          - {exp_labels: {severity: critical, job: livefit-never-started}, exp_annotations: *no-worker}

  - name: nothing is scraped at all
    interval: 1m
    alert_rule_test:
      - eval_time: 5m
        alertname: LivefitNoWorkerReady
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: *no-worker}]

  - name: a producer renames a feature after 20 minutes, beside a busy and an idle pipeline
    interval: 1m
    input_series:
      - {series: 'livefit_predictions_total{job="renamed"}', values: 0+60x60}
      - {series: 'livefit_rejects_total{job="renamed"}', values: 0x60}
      - {series: 'livefit_learnt_total{job="renamed"}', values: 0+60x20 1200x40}
      - {series: 'livefit_unlearnt_total{job="renamed", reason="missing_feature"}', values: 0x20 60+60x40}
      - {series: 'livefit_alarm{job="renamed", kind="missing_field"}', values: 0x20 1x40}
      - {series: 'livefit_predictions_total{job="busy"}', values: 0+60x60}
      - {series: 'livefit_rejects_total{job="busy"}', values: 0+1x60}
      - {series: 'livefit_learnt_total{job="busy"}', values: 0+6x60}
      - {series: 'livefit_unlearnt_total{job="busy", reason="no_target"}', values: 0+54x60}
      - {series: 'livefit_predictions_total{job="idle"}', values: 9x60}
      - {series: 'livefit_rejects_total{job="idle"}', values: 0x60}
      - {series: 'livefit_learnt_total{job="idle"}', values: 9x60}
    alert_rule_test:
      - {eval_time: 20m, alertname: LivefitNotLearning}
      - {eval_time: 20m, alertname: LivefitAlarm}
      - {eval_time: 40m, alertname: LivefitManyRejects}
      - eval_time: 23m
        alertname: LivefitAlarm
        exp_alerts:
          - exp_labels: {severity: critical, job: renamed, kind: missing_field}
            exp_annotations: {summary: "The missing_field alarm is raised: see the workers' log"}
      - eval_time: 40m
        alertname: LivefitNotLearning
        exp_alerts:
          - exp_labels: {severity: warning, job: renamed}
            exp_annotations: {summary: "Rows come, but none is learnt"}
      - eval_time: 40m
        alertname: LivefitManyUnlearnt
        exp_alerts:
          - exp_labels: {severity: warning, job: renamed, reason: missing_feature}
            exp_annotations: {summary: "Over a fifth of the rows are not learnt, for missing_feature"}

  - name: one pipeline is stuck, one is slow and rejects much, and one has caught up
    interval: 1m
    input_series:
      - {series: 'livefit_lag{job="stuck"}', values: 7x40}
      - {series: 'livefit_predictions_total{job="stuck"}', values: 9x40}
      - {series: 'livefit_rejects_total{job="stuck"}', values: 0x40}
      - {series: 'livefit_tombstones_total{job="stuck"}', values: 0x40}
      - {series: 'livefit_learnt_total{job="stuck"}', values: 9x40}
      - {series: 'livefit_lag{job="slow"}', values: 20000+500x40}
      - {series: 'livefit_predictions_total{job="slow"}', values: 0+60x40}
      - {series: 'livefit_rejects_total{job="slow"}', values: 0+6x40}
      - {series: 'livefit_tombstones_total{job="slow"}', values: 0x40}
      - {series: 'livefit_learnt_total{job="slow"}', values: 0+60x40}
      - {series: 'livefit_lag{job="done"}', values: 0x40}
      - {series: 'livefit_predictions_total{job="done"}', values: 9x40}
      - {series: 'livefit_rejects_total{job="done"}', values: 0x40}
      - {series: 'livefit_tombstones_total{job="done"}', values: 0x40}
      - {series: 'livefit_learnt_total{job="done"}', values: 9x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LivefitStalled
        exp_alerts:
          - exp_labels: {severity: critical, job: stuck}
            exp_annotations: {summary: "Records wait, and none is being handled"}
      - eval_time: 30m
        alertname: LivefitFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning, job: slow}
            exp_annotations: {summary: The lag is large and growing}
      - eval_time: 30m
        alertname: LivefitManyRejects
        exp_alerts:
          - exp_labels: {severity: warning, job: slow}
            exp_annotations: {summary: There is over one reject for every 20 predictions}

  - name: a worker keeps restarting, and labels stay away
    interval: 1m
    input_series:
      - {series: 'livefit_restarts_total{job="a"}', values: 0+1x90}
      - {series: 'livefit_restarts_total{job="b"}', values: 0x5 1x85}
      - {series: 'livefit_unlabelled_total{job="a"}', values: 0+9x90}
      - {series: 'livefit_matched_total{job="a"}', values: 0+1x90}
      - {series: 'livefit_unlabelled_total{job="b"}', values: 0+1x90}
      - {series: 'livefit_matched_total{job="b"}', values: 0+9x90}
    alert_rule_test:
      - eval_time: 15m
        alertname: LivefitRestarting
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: A worker keeps starting again from its last commit}
      - eval_time: 80m
        alertname: LivefitLabelsMissing
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: Most rows never get their label}
