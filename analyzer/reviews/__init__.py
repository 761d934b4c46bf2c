"""What maintainers say of verdicts and scores."""
