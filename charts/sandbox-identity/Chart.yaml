apiVersion: v2
name: sandbox-identity
description: Makes an AI agent's pod act as the person who is speaking, without giving it a token
type: application
version: 0.1.0
appVersion: 0.1.0
# Selectable fields of custom resources are on from 1.31.
kubeVersion: ">=1.31.0-0"
