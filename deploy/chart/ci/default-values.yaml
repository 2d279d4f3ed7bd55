# The least that must be given.
provider:
  digitalocean:
    clusterId: 00000000-0000-4000-8000-000000000000
token:
  value: not-a-real-token
image:
  repository: registry.invalid/loadline
