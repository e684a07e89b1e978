# Prometheus rules for a nightly `blobkit doctor --metrics` and `blobkit backup --metrics`.
groups:
  - name: blobkit
    rules:
      - alert: BlobkitFoundErrors
        expr: blobkit_doctor_new_findings{severity="error"} > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} new errors in {{ or $labels.deployment $labels.scope }}. Run blobkit doctor on it."

      - alert: BlobkitFoundWarnings
        expr: blobkit_doctor_new_findings{severity="warning"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} new warnings in {{ or $labels.deployment $labels.scope }}. Run blobkit doctor on it."

      - alert: BlobkitCheckIncomplete
        expr: blobkit_doctor_complete == 0
        labels: {severity: warning}
        annotations:
          summary: "The last check of {{ $labels.scope }} did not see everything."

      - alert: BlobkitCheckOverdue
        expr: time() - blobkit_doctor_last_complete_timestamp_seconds > 50 * 3600
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.scope }} has had no complete check for two nights."

      - alert: BlobkitBackupUnsound
        expr: blobkit_backup_complete == 0
        labels: {severity: warning}
        annotations:
          summary: "The last backup of {{ $labels.scope }} failed, or lacks something."

      - alert: BlobkitBackupOverdue
        expr: time() - blobkit_backup_last_complete_timestamp_seconds > 50 * 3600
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.scope }} has had no sound backup for two nights."

      - alert: BlobkitMetricsAbsent
        expr: absent(blobkit_doctor_complete) or absent(blobkit_backup_complete)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Prometheus has no metrics of blobkit's check, or none of its backup."
