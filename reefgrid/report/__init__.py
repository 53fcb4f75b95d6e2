"""What a run leaves for its readers: the HTML report and the STAC catalog."""
