"""Model definitions: links, families, item parameters and priors."""
