# For a Ray image that cannot change: the agent runs beside it and reads its temp folder.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: example-sidecar
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token, secretName: ray-token}  # needs KubeRay 1.6
  headGroupSpec:
    rayStartParams: {}
    template: &pod
      spec:
        # Optional: lets the agent see Ray's processes end.
        shareProcessNamespace: true
        containers:
          - name: ray
            image: rayproject/ray:2.61.0
            resources:
              limits: {cpu: "2", memory: 4Gi}
            volumeMounts:
              - {name: ray-logs, mountPath: /tmp/ray}
          - name: rayvitals
            image: ray-with-rayvitals # from deploy/Dockerfile
            command: [rayvitals, agent, --temp-dir, /tmp/ray]
            env:
              - name: RAYVITALS_NODE_NAME
                valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
              # Optional: lets the head's agent ask the GCS for pending work.
              - name: RAY_AUTH_TOKEN
                valueFrom: {secretKeyRef: {name: ray-token, key: auth_token, optional: true}}
            # No probes: a sidecar that is not ready would make Ray's pod not ready.
            ports:
              - {name: rayvitals, containerPort: 9478}
            resources:
              requests: {cpu: 20m, memory: 96Mi}
              limits: {memory: 256Mi}
            securityContext:
              # The user and group of Ray's own images. Any user in Ray's group will do.
              runAsUser: 1000
              runAsGroup: 100
              runAsNonRoot: true
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
              seccompProfile: {type: RuntimeDefault}
            volumeMounts:
              - {name: ray-logs, mountPath: /tmp/ray}
        volumes:
          - {name: ray-logs, emptyDir: {}}
  workerGroupSpecs:
    - groupName: workers
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template: *pod
