# A Ray cluster on AWS: a CPU head, and GPU and CPU workers that scale from zero. See docs/cluster.md.
# It has been validated offline and never launched. Fill in the region, the machine image and the two instance
# profiles.
cluster_name: deceptray
max_workers: 14
idle_timeout_minutes: 3

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  head_image: rayproject/ray:2.61.0-py311-cpu
  worker_image: rayproject/ray:2.61.0-py311-cu130
  container_name: ray

head_node_type: head
available_node_types:
  head:
    # It runs the driver, and neither a model nor a probe. Work on CPUs asks for `no_gpu`, and so starts no GPU node.
    resources: {CPU: 0, no_gpu: 1}
    node_config:
      InstanceType: m7i.2xlarge
      # An Ubuntu image of your region with Docker, NVIDIA's container toolkit and driver 580 or later, such as AWS's
      # Deep Learning Base GPU image. The one that Ray takes by default is too old for torch's CUDA 13.
      ImageId: &image ami-fill-this-in
      # Ray's own head permissions (EC2, iam:PassRole), and read and write on the bucket.
      IamInstanceProfile: {Name: deceptray-head}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6e.2xlarge
      ImageId: *image
      IamInstanceProfile: &worker {Name: deceptray-worker} # read and write on the bucket
      BlockDeviceMappings: *disk
  # Four cards of 48 GB, for a model that needs cluster.gpus_per_actor=2 or 4. A 70B model needs all four.
  four_gpus:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g6e.12xlarge
      ImageId: *image
      IamInstanceProfile: *worker
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 500}} # a 70B model's weights are 141 GB
  cpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16, no_gpu: 1}
    docker:
      worker_image: rayproject/ray:2.61.0-py311-cpu
    node_config:
      InstanceType: m7i.4xlarge
      ImageId: *image
      IamInstanceProfile: *worker
      BlockDeviceMappings: *disk

# Paths are relative to where `ray up` runs: the repository's root.
file_mounts:
  ~/deceptray/deceptray: deceptray
  ~/deceptray/pyproject.toml: pyproject.toml
  ~/deceptray/constraints.txt: constraints.txt
  ~/deceptray/README.md: README.md

setup_commands:
  # Docker makes ~/deceptray as root, and pip writes into the folder that it builds, so it builds a copy.
  - cd "$(mktemp -d)" && cp -r ~/deceptray/. . && pip install --constraint constraints.txt ".[s3]"
head_setup_commands: []
worker_setup_commands: []

# Ray's default commands open the dashboard to the network. Reach it through `ray dashboard cluster.yaml`.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
