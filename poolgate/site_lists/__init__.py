"""Lists of people: where they come from, who is on them, and the maps made of them."""
