# A head, and 1 to 8 spot GPU workers on AWS. Fill in every YOUR_ value, then: ray up cluster/aws.yaml
cluster_name: angioray
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

docker:
  image: YOUR_REGISTRY/angioray # From cluster/Dockerfile.
  container_name: angioray
  run_options: ["--ulimit nofile=65536:65536"]

auth:
  ssh_user: ubuntu

provider:
  type: aws
  region: us-east-1 # The bucket's.
  cache_stopped_nodes: false

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # It runs the driver, and no vessel model or training.
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: YOUR_AMI # Ubuntu with Docker, the NVIDIA driver and its container toolkit.
      # It may use the bucket, start and stop instances, and pass the workers' role on.
      IamInstanceProfile: {Name: YOUR_HEAD_PROFILE}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  gpu:
    min_workers: 1 # A run sizes its pools from the nodes that are there.
    max_workers: 8
    resources: {CPU: 16, GPU: 1} # Decoding slides takes many cores for each GPU.
    node_config:
      InstanceType: g6.4xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: YOUR_AMI
      IamInstanceProfile: {Name: YOUR_WORKER_PROFILE} # It may use the bucket.
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}

# The image has everything. Left out, these would be Ray's defaults, which install a nightly build.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

# The dashboard runs any code it is sent. Reach it through `ray dashboard`, which tunnels over SSH.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076 --num-cpus=0
    --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
    --disable-usage-stats
