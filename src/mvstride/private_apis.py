"""Every use of another library's private parts."""
