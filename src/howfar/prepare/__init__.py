"""The one way in: from what the user passed to a frozen `Plan`."""
