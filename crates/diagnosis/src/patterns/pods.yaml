patterns:
  - code: out-of-memory
    match: [OOMKilled]
    cause: a container was killed for using more memory than its limit
    next: Raise the container's memory limit, or find out why it grew.
  - code: image-pull
    match: ['ImagePullBackOff|ErrImagePull|InvalidImageName|ErrImageNeverPull']
    cause: an image cannot be pulled
    next: Check the image's name and tag, and the Pod's imagePullSecrets.
  - code: container-config
    match: ['CreateContainerConfigError']
    cause: a container needs a ConfigMap, Secret or setting that is not there
    next: Create what the message names, in the same wave or an earlier one.
  - code: crash-loop
    match: ['CrashLoopBackOff']
    cause: a container keeps crashing
    next: Read the Pod's logs, those of its previous run too.
  - code: container-failed
    match: ['(?:exited with|failed with exit) code (?<code>\d+)']
    cause: a container exited with code ${code}
    next: Read the Pod's logs.
  - code: unschedulable
    match: ['nodes are available|no nodes available|Unschedulable']
    cause: no node can run its Pod
    next: Compare the Pod's requests, selectors and volumes with what the nodes have.
  - code: quota-exceeded
    match: ['(exceeded|failed) quota: (?<name>[^,:]+)']
    cause: the ResourceQuota ${name} does not allow its Pods
    next: Lower or state the Pod's requests and limits, or raise the quota.
  - code: pods-refused
    match: ['is forbidden: |denied the request']
    cause: the API server refuses its Pods
    next: Correct the Pod template as the message says.
  - code: not-ready
    match: ['Running, but not yet ready']
    cause: its Pod runs, but is not ready
    next: If it stays so, check the readiness probe and the Pod's logs.
