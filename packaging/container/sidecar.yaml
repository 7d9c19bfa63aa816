# UNTESTED: no Kubernetes cluster was at hand. The node needs Linux 5.15 or later with BTF.
apiVersion: v1
kind: Pod
metadata:
  name: cache
spec:
  # keyheat must see the server's process.
  shareProcessNamespace: true
  containers:
    - name: redis
      image: redis:7.4
      args: ["--save", ""]
      ports:
        - containerPort: 6379
      resources:
        limits:
          memory: 1536Mi
    - name: keyheat
      image: keyheat # built from the Containerfile here; put your registry in front
      args:
        - attach
        - --port=6379
        - --maxmemory=1gb
        - --maxmemory-policy=allkeys-heat
        - --metrics=0.0.0.0:9577
      ports:
        - name: metrics
          containerPort: 9577
      securityContext:
        runAsUser: 0
        readOnlyRootFilesystem: true
        capabilities:
          drop: ["ALL"]
          add: ["BPF", "PERFMON", "SYS_ADMIN", "SYS_PTRACE", "DAC_OVERRIDE", "SYS_NICE"]
      # Not a readiness probe: the cache should stay in service when keyheat is down.
      livenessProbe:
        exec:
          command: ["keyheat", "status"]
        initialDelaySeconds: 10
        timeoutSeconds: 10
      resources:
        requests:
          cpu: 250m
          memory: 128Mi # 24 MB, and 32 bytes a key
      volumeMounts:
        - name: run
          mountPath: /run/keyheat
  volumes:
    # Holds the server's original settings across restarts of the sidecar.
    - name: run
      emptyDir:
        medium: Memory
