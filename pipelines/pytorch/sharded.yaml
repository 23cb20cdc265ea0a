# The same training in two processes, each with half of the weights.
extends: pipeline.yaml

nodes:
  train:
    run: torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 train_sharded.py ${mnist} ${samples}
    env: { GLOO_SOCKET_IFNAME: lo }
