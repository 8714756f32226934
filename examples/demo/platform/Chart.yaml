apiVersion: v2
name: platform
description: An Application of Applications.
version: 1.0.0
