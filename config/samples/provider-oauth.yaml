# An OAuth server at which each person has a grant of their own, held by an ActorConnection.
apiVersion: sandboxidentity.dev/v1alpha1
kind: CredentialProvider
metadata:
  name: sso
spec:
  type: OAuth
  oauth:
    grant: AuthorizationCode
    issuer: https://sso.example.com # the endpoints are discovered from here
    clientID: sandbox-identity
    secretRef: {name: sso-client} # leave out for a public client
---
apiVersion: v1
kind: Secret
metadata:
  name: sso-client
  namespace: sandbox-identity-system
stringData:
  clientSecret: replace-me
