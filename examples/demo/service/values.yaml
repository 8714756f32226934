# The demo's kubelet keeps a Pod tagged "hold" from becoming ready, and crashes one tagged "fail".
tag: "1.0"
replicas: 2
# A tag adds a database in the wave before.
database: ""
migrate: false
finalizer: ""
progressDeadlineSeconds: 600
