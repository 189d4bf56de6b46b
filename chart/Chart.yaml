apiVersion: v2
name: a2a-warden
description: Runs one a2a-warden agent on PostgreSQL.
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
