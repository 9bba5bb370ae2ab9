"""What commands show, ask and save."""
