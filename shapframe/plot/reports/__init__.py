"""The audit's page, and the parts that it shares with `report`."""
