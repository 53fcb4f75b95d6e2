"""Reading survey tables as people really save them."""
