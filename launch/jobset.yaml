# One experiment on one TPU slice. launch/gke.sh fills in the @WORDS@, and keeps a line that names an option only with it.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: "@NAME@"
  annotations:
    alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool
spec:
  failurePolicy:
    maxRestarts: 3
    rules:
      - name: resume_after_preemption
        action: RestartJobSetAndIgnoreMaxRestarts
        onJobFailureReasons: [PodFailurePolicy]
  replicatedJobs:
    - name: hosts
      replicas: 1
      template:
        spec:
          completionMode: Indexed
          completions: @HOSTS@
          parallelism: @HOSTS@
          backoffLimit: 0
          podFailurePolicy: # what counts as a preemption
            rules:
              - action: FailJob
                onPodConditions: [{type: DisruptionTarget, status: "True"}]
              - action: FailJob
                onExitCodes: {containerName: gesture-jax, operator: In, values: [@PREEMPTED@]}
          template:
            metadata: {annotations: {gke-gcsfuse/volumes: "true"}} # --bucket
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: 120
              serviceAccountName: "@ACCOUNT@"
              nodeSelector:
                cloud.google.com/gke-tpu-accelerator: "@ACCELERATOR@"
                cloud.google.com/gke-tpu-topology: "@TOPOLOGY@"
                cloud.google.com/gke-spot: "true" # --spot
                @SELECTORS@ # --select
              tolerations: [{key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}] # --spot
              containers:
                - name: gesture-jax
                  image: "@IMAGE@"
                  args: [@ARGS@]
                  env: [{name: GESTURE_JAX_COORDINATOR, value: auto}]
                  ports: [{containerPort: 8471, protocol: TCP}] # the TPU runtime's
                  resources:
                    requests: {google.com/tpu: "@CHIPS@"}
                    limits: {google.com/tpu: "@CHIPS@"}
                  volumeMounts: [{name: recordings, mountPath: /data, readOnly: true}] # --bucket
              volumes: # --bucket
                - name: recordings # --bucket
                  csi: # --bucket
                    driver: gcsfuse.csi.storage.gke.io # --bucket
                    readOnly: true # --bucket
                    volumeAttributes: {bucketName: "@BUCKET@", mountOptions: implicit-dirs} # --bucket
