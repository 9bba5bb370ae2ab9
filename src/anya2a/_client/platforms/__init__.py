"""What each hosting platform does differently. Nothing outside its file knows."""
