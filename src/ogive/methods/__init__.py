"""The interface of estimation methods (Method, Evidence, Estimate), and the built-in methods."""
