from .targets import open_deployment as open_deployment, open_deployments as open_deployments, open_store as open_store
