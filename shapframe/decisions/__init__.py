"""From explanations to decisions about applicants."""
