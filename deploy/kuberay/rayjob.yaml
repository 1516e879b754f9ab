# A job whose one task crashes, so that there is something to see.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: example
spec:
  entrypoint: >-
    python -c "import ctypes, ray; ray.get(ray.remote(max_retries=0)(lambda: ctypes.string_at(0)).remote())"
  shutdownAfterJobFinishes: true
  # Long enough for Prometheus to scrape the last counts before the pods go.
  ttlSecondsAfterFinished: 60
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token, secretName: ray-token}  # needs KubeRay 1.6
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray
              image: ray-with-rayvitals # from deploy/Dockerfile
              env:
                - {name: RAYVITALS, value: "1"}
                - name: RAYVITALS_NODE_NAME
                  valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
              terminationMessagePath: /dev/termination-log
              terminationMessagePolicy: FallbackToLogsOnError
              resources:
                limits: {cpu: "2", memory: 4Gi}
