"""What all operators share. Nothing here knows any one of them."""
