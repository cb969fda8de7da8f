# One cohort on a cluster that KubeRay makes for it and then removes.
# Fill in every YOUR_ value, then: kubectl apply --filename cluster/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: angioray
spec:
  entrypoint: >-
    angioray vessels s3://YOUR_BUCKET/slides --model s3://YOUR_BUCKET/vessels.safetensors
    --out s3://YOUR_BUCKET/results
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec:
      serviceType: ClusterIP # The dashboard runs any code it is sent. Give it no ingress.
      rayStartParams:
        num-cpus: "0" # It runs the driver, and no vessel model or training.
        disable-usage-stats: "true"
      template:
        spec:
          serviceAccountName: YOUR_SERVICE_ACCOUNT # It may use the bucket.
          containers:
            - name: head
              image: YOUR_REGISTRY/angioray # From cluster/Dockerfile.
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1 # A run sizes its pools from the nodes that are there.
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: YOUR_SERVICE_ACCOUNT
            nodeSelector:
              cloud.google.com/gke-spot: "true" # On EKS, eks.amazonaws.com/capacityType: SPOT
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
              - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: YOUR_REGISTRY/angioray
                resources: # Decoding slides takes many cores for each GPU.
                  requests: {cpu: "14", memory: 52Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "14", memory: 52Gi, nvidia.com/gpu: "1"}
