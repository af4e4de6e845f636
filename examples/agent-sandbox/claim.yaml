# Takes a pod from the pool. status.sandbox.name then names the Sandbox, its pod and its SandboxIdentity.
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxClaim
metadata:
  name: thread-1
spec:
  warmPoolRef: {name: agents}
