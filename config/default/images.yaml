# Lets an overlay's images also replace the sidecar's, which the manager gets in a variable.
images:
- kind: Deployment
  path: spec/template/spec/containers[]/env[]/value
