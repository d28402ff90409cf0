apiVersion: v2
name: winnow-hub
description: Namespaces and rights for clusters that share Services through Winnow. It runs nothing.
version: 0.1.0
