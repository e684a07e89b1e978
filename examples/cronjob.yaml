# The nightly check on Kubernetes. A Job that fails is the alert: kube_job_failed shows it.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: blobkit-doctor
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 21600
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 43200
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          # SQLite shares a live database only among the processes of one machine, so this runs beside the gateway.
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {app: meta}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000  # The gateway's user.
            runAsGroup: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: doctor
              image: blobkit:local  # Your own: a Python 3.15 image, with `pip install '.[simd,images]'`.
              command: [blobkit]
              args: [doctor, /var/lib/meta, --fail-on, warning, --html, /var/lib/blobkit/report.html]
              env:
                - {name: HOME, value: /home/meta}
                - {name: XDG_CACHE_HOME, value: /tmp}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              resources:
                requests: {cpu: "1", memory: 512Mi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: state, mountPath: /var/lib/meta}  # Writable, for SQLite's -shm files.
                - {name: home, mountPath: /home/meta, readOnly: true}  # The members' keys.
                - {name: reports, mountPath: /var/lib/blobkit}
                - {name: scratch, mountPath: /tmp}
          volumes:
            - {name: state, persistentVolumeClaim: {claimName: meta-state}}
            - {name: home, persistentVolumeClaim: {claimName: meta-home}}
            - {name: reports, persistentVolumeClaim: {claimName: blobkit-reports}}
            - {name: scratch, emptyDir: {}}
