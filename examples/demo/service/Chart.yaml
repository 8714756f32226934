apiVersion: v2
name: service
description: One small service. The demo's fleet is made of releases of it.
version: 1.0.0
