"""Ways to search that suit one kind of structure: sums, waves, corners, valleys, far x."""
