"""t-SNE: neighbours, affinities and the KL divergence."""
