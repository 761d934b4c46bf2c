"""The model judge: what it is shown, how a provider is asked, and what its replies amount to."""
