# One sandbox, which acts as alice until a dispatcher names somebody else.
apiVersion: agents.x-k8s.io/v1beta1
kind: Sandbox
metadata:
  name: sb-1
spec:
  podTemplate:
    metadata:
      labels:
        sandboxidentity.dev/profile: default
      annotations:
        sandboxidentity.dev/creator: alice
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: agent
        image: registry.example.com/your-agent
        workingDir: /work
        env:
        - {name: HOME, value: /work}
        volumeMounts:
        - {name: work, mountPath: /work}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
      volumes:
      - {name: work, emptyDir: {}}
