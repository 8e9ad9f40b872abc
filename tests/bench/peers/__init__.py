"""Each peer has `start(url, model_url, pool, set_up)`, which yields how to ask and how to read back a stored run."""
