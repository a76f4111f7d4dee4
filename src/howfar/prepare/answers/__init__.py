"""Answer sheets and their keys, from tables as platforms export them."""
