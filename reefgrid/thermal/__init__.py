"""Heat and cold stress from sea surface temperature."""
