# A GitHub App. It gives each person's token, and the bot's.
apiVersion: sandboxidentity.dev/v1alpha1
kind: CredentialProvider
metadata:
  name: github
spec:
  type: GitHubApp
  githubApp:
    url: https://github.com # or https://SUBDOMAIN.ghe.com, or an Enterprise Server
    clientID: Iv23liREPLACEME # the client ID, not the numeric App ID
    secretRef: {name: github-app}
---
apiVersion: v1
kind: Secret
metadata:
  name: github-app
  namespace: sandbox-identity-system
stringData:
  clientSecret: replace-me
  privateKey: replace-me with the whole .pem file from the App's settings
