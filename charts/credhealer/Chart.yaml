apiVersion: v2
name: credhealer
description: Heals and diagnoses the credentials in kubeconfig Secrets
type: application
version: 0.4.0
appVersion: 0.4.0
# The PodDisruptionBudget's unhealthyPodEvictionPolicy is on by default from 1.27.
kubeVersion: ">=1.27.0-0"
keywords: [cluster-api, kubeconfig, credentials, eks]
