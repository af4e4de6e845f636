# A sandbox. The manager makes its SandboxIdentity, which has the pod's name.
apiVersion: v1
kind: Pod
metadata:
  name: sb-1
  namespace: agents
  labels:
    sandboxidentity.dev/profile: default # opts the pod in
  annotations:
    sandboxidentity.dev/creator: bob # the first actor; without it, the pod starts as nobody
spec:
  automountServiceAccountToken: false
  containers:
  - name: agent
    image: registry.example.com/your-agent
