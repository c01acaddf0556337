"""Loading, running and sampling vision-language models on prefix forests."""
