apiVersion: v2
name: swell
description: Keeps Kubernetes clusters equal to what Git says
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
