"""Loading a study, running its arms, its result and the release decision."""
