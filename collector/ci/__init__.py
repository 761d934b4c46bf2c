"""Where the code under test comes from: git, and the CI job."""
