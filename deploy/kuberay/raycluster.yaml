# rayvitals needs the image and the two variables. The rest is an ordinary RayCluster.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: example
spec:
  rayVersion: "2.61.0"
  # A token that Prometheus knows too: the chart's podMonitor.tokenSecret names the same Secret.
  authOptions: {mode: token, secretName: ray-token}  # needs KubeRay 1.6
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - &ray
            name: ray
            image: ray-with-rayvitals # from deploy/Dockerfile
            env:
              - {name: RAYVITALS, value: "1"}
              - name: RAYVITALS_NODE_NAME
                valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # The agent keeps its verdict in this file. With no verdict, the end of the log is shown.
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: FallbackToLogsOnError
            resources:
              limits: {cpu: "2", memory: 4Gi}
  workerGroupSpecs:
    - groupName: workers
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template:
        spec:
          containers:
            - *ray
